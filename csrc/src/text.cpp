#include "text.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace pysleep {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// The length of the UTF-8 character that starts `bytes`, or 0 if none does.
size_t character_length(std::string_view bytes) {
  const unsigned char lead = bytes[0];
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || bytes.size() < length) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const unsigned char next : bytes.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  const uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code >= least && code <= 0x10FFFF && !surrogate ? length : 0;
}

int take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative ? -1 : 1;
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (!text.empty() && static_cast<unsigned char>(text.front()) <= ' ') text.remove_prefix(1);
  while (!text.empty() && static_cast<unsigned char>(text.back()) <= ' ') text.remove_suffix(1);
  return text;
}

std::string to_utf8(std::string_view bytes) {
  // Character by character, because a fixed-width field can cut the last one short.
  std::string text;
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      const unsigned char latin = bytes[0];
      text += {static_cast<char>(0xC0 | latin >> 6), static_cast<char>(0x80 | (latin & 0x3F))};
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

double Decimal::value() const {
  const double power = std::pow(10.0, std::abs(exponent));
  return exponent < 0 ? static_cast<double>(digits) / power : static_cast<double>(digits) * power;
}

int64_t Decimal::nanoseconds() const {
  constexpr int64_t kMost = 900'000'000'000'000'000;
  int64_t size = std::abs(digits);
  int shift = exponent + 9;
  for (; shift > 0 && size < kMost; --shift) size *= 10;
  for (; shift < 0; ++shift) size = (size + (shift == -1 ? 5 : 0)) / 10;
  return std::min(size, kMost) * (digits < 0 ? -1 : 1);
}

std::optional<Decimal> parse_decimal(std::string_view text) {
  text = trim(text);
  const int sign = take_sign(text);
  Decimal number{0, 0};
  bool any_digit = false, after_point = false;
  if (text.size() > 200) return {};
  for (; !text.empty() && text[0] != 'e' && text[0] != 'E'; text.remove_prefix(1)) {
    if ((text[0] == '.' || text[0] == ',') && !after_point) {
      after_point = true;
    } else if (!is_digit(text[0])) {
      return {};
    } else if (number.digits < 10'000'000'000'000'000) {
      any_digit = true;
      number.digits = number.digits * 10 + (text[0] - '0');
      number.exponent -= after_point;
    } else {
      number.exponent += !after_point;
    }
  }
  if (!any_digit) return {};
  number.digits *= sign;
  if (text.empty()) return number;

  text.remove_prefix(1);
  const int exponent_sign = take_sign(text);
  int exponent = 0;
  for (const char c : text) {
    if (!is_digit(c) || exponent > 9) return {};
    exponent = exponent * 10 + (c - '0');
  }
  if (text.empty()) return {};
  number.exponent += exponent_sign * exponent;
  return number;
}

}  // namespace pysleep
