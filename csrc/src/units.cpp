#include <algorithm>

#include "text.hpp"

namespace pysleep {

std::optional<double> microvolts_per_unit(std::string_view unit) {
  std::string written(unit);
  std::erase_if(written, [](char c) { return c == ' ' || c == '[' || c == ']' || c == '(' || c == ')'; });
  if (written == "nV") return 1e-3;  // "NV" is not: UCDDB means normalised values by it
  if (written == "мкВ") return 1;
  if (written == "мВ") return 1e3;

  const std::string lower = to_lower(written);
  const size_t volt = lower.rfind('v');
  if (volt == std::string::npos) return {};
  const std::string prefix = lower.substr(0, volt), rest = lower.substr(volt);
  if (rest != "v" && rest != "volt" && rest != "volts") return {};
  if (prefix.empty()) return 1e6;
  if (prefix == "m" || prefix == "milli") return 1e3;
  if (prefix == "nano") return 1e-3;
  // Micro is the only prefix outside ASCII, so that covers it in every encoding, and mangled.
  const bool micro_sign =
      std::all_of(prefix.begin(), prefix.end(), [](unsigned char c) { return c > 127 || c == '?'; });
  if (micro_sign || prefix == "u" || prefix == "mc" || prefix == "mu" || prefix == "micro") return 1;
  return {};
}

}  // namespace pysleep
