#include "clock.hpp"

#include <vector>

#include "text.hpp"

namespace pysleep {
namespace {

std::vector<unsigned> numbers_in(std::string_view text) {
  std::vector<unsigned> numbers;
  bool inside = false;
  for (const char c : text) {
    const bool digit = c >= '0' && c <= '9';
    if (digit && !inside) numbers.push_back(0);
    if (digit) numbers.back() = numbers.back() * 10 + (c - '0');
    inside = digit;
  }
  return numbers;
}

}  // namespace

std::optional<std::chrono::seconds> parse_time(std::string_view field) {
  const auto parts = numbers_in(field);
  if (parts.size() != 3 || parts[0] > 23 || parts[1] > 59 || parts[2] > 59) return {};
  return std::chrono::seconds(parts[0] * 3600 + parts[1] * 60 + parts[2]);
}

std::optional<std::chrono::year_month_day> parse_date(std::string_view field, std::string_view recording_field) {
  const std::string recording = to_lower(recording_field);
  if (recording.starts_with("startdate x")) return {};
  auto parts = numbers_in(field);
  if (parts.size() == 3 && parts[2] < 100) parts[2] += parts[2] < 85 ? 2000 : 1900;
  if (recording.starts_with("startdate ") && parts.size() >= 2) {
    const auto day_and_year = numbers_in(recording.substr(0, sizeof "startdate dd-mmm-yyyy" - 1));
    if (day_and_year.size() == 2 && day_and_year[1] >= 1900) parts = {parts[0], parts[1], day_and_year[1]};
  }
  if (parts.size() != 3 || parts[0] > 31 || parts[1] > 12 || parts[2] > 9000 || parts[2] < 1900) return {};
  const auto date = std::chrono::year(static_cast<int>(parts[2])) / parts[1] / parts[0];
  return date.ok() ? std::optional(date) : std::nullopt;
}

}  // namespace pysleep
