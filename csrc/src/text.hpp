// Text and numbers as recorders write them.
#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "pysleep/types.hpp"

namespace pysleep {

// Without the spaces, NULs and other control bytes at either end.
std::string_view trim(std::string_view text);

// Valid UTF-8 is kept, and any other byte is read as Latin-1.
std::string to_utf8(std::string_view bytes);

std::string to_lower(std::string_view text);

// digits x 10^exponent
struct Decimal {
  double value() const;
  int64_t nanoseconds() const;  // saturates at about 30 years

  int64_t digits;
  int exponent;
};

// Takes a sign, a decimal point or comma and an exponent, whatever the locale.
std::optional<Decimal> parse_decimal(std::string_view text);

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  text.precision(9);
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(message(parts...));
}

// Puts `subject` before the message of any InputError that `action` throws.
template <class Action>
auto naming(const std::string& subject, Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    refuse(subject, ": ", error.what());
  }
}

}  // namespace pysleep
