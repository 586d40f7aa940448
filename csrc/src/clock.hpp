// The header's start date and time, with any separator. Nothing where they were anonymised or make no sense.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace pysleep {

std::optional<std::chrono::seconds> parse_time(std::string_view field);

// EDF+ repeats the date in the recording field, with its century, or says there that it is withheld.
std::optional<std::chrono::year_month_day> parse_date(std::string_view field, std::string_view recording_field);

}  // namespace pysleep
