// EDF+ annotation lists: "+onset[\x15duration]\x14text\x14text\x14\0". A record's first list has an empty first
// text, and its onset is the record's time stamp.
#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "pysleep/edf.hpp"

namespace pysleep {

struct ParsedLists {
  std::optional<int64_t> stamp;  // nanoseconds after the header's time
  bool skipped_any = false;
};

// Parses one annotation signal of one record. Annotations go to `found`, if given, with onsets counted from `origin`.
ParsedLists parse_lists(std::string_view bytes, std::vector<Annotation>* found = nullptr, int64_t origin = 0);

void warn_of_skipped(const std::set<int64_t>& records, Warnings& warnings);

}  // namespace pysleep
