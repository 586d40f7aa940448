#include "annotation_lists.hpp"

#include <cstdlib>

#include "arithmetic.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

constexpr char kTextEnd = '\x14', kDurationStart = '\x15';

// Removes and returns what precedes `end`, or everything.
std::string_view take(std::string_view& bytes, char end) {
  const std::string_view part = bytes.substr(0, bytes.find(end));
  bytes.remove_prefix(std::min(part.size() + 1, bytes.size()));
  return part;
}

struct Timing {
  int64_t onset;
  int64_t duration;
  bool has_comma;  // EDF+ allows only a point. A time stamp may have one still: its neighbours check it.
};

std::optional<Timing> parse_timing(std::string_view text) {
  const bool has_comma = text.find(',') != std::string_view::npos;
  const auto onset = parse_decimal(take(text, kDurationStart));
  const auto duration = text.empty() ? Decimal{0, 0} : parse_decimal(text);
  if (!onset || !duration || duration->digits < 0) return {};
  return Timing{onset->nanoseconds(), duration->nanoseconds(), has_comma};
}

bool is_sound(const Timing& timing) {
  return !timing.has_comma && std::max(std::abs(timing.onset), timing.duration) <= kMaxSeconds * kSecond;
}

bool is_padding(std::string_view bytes) {
  return bytes.empty() || (bytes[0] == '\0' && bytes.substr(1) == bytes.substr(0, bytes.size() - 1));
}

// Some recorders leave out the NUL between the time stamp and the next list.
bool starts_list(std::string_view bytes) {
  return (bytes.starts_with('+') || bytes.starts_with('-')) && parse_timing(take(bytes, kTextEnd)) && !bytes.empty();
}

}  // namespace

ParsedLists parse_lists(std::string_view bytes, std::vector<Annotation>* found, int64_t origin) {
  ParsedLists parsed;
  for (bool first = true; !is_padding(bytes); first = false) {
    bytes.remove_prefix(bytes.find_first_not_of('\0'));
    std::string_view list = take(bytes, '\0');
    if (trim(list).empty()) continue;
    const bool has_text = list.find(kTextEnd) != std::string_view::npos;
    auto timing = parse_timing(take(list, kTextEnd));
    if (first && timing && has_text && (list.empty() || list.starts_with(kTextEnd))) {
      parsed.stamp = timing->onset;
      take(list, kTextEnd);
      if (list.empty()) continue;
      if (starts_list(list)) timing = parse_timing(take(list, kTextEnd));
    }
    if (!timing || !has_text || !is_sound(*timing)) {
      parsed.skipped_any = true;
      continue;
    }
    while (found && !list.empty()) {
      const std::string_view text = trim(take(list, kTextEnd));
      if (text.empty()) continue;
      if (std::ssize(*found) == kMaxAnnotations) refuse("the annotations are over the limit of ", kMaxAnnotations);
      found->push_back({seconds(timing->onset - origin), seconds(timing->duration), to_utf8(text)});
    }
  }
  return parsed;
}

void warn_of_skipped(const std::set<int64_t>& records, Warnings& warnings) {
  if (records.empty()) return;
  const std::string others = records.size() > 1 ? message(", as were some in ", records.size() - 1, " more") : "";
  warnings.push_back(
      message("an annotation in record ", *records.begin(), " could not be parsed and was skipped", others));
}

}  // namespace pysleep
