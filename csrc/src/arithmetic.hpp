// Exact products of sample counts, times and rates.
#pragma once

#include "pysleep/types.hpp"

namespace pysleep {

__extension__ using Wide = __int128;

inline constexpr int64_t kSecond = 1'000'000'000;  // times are whole nanoseconds
inline constexpr int64_t kMaxSeconds = kMaxDays * 86'400;

inline double seconds(int64_t time) { return static_cast<double>(time) / kSecond; }

inline int64_t floor_div(Wide a, Wide b) {
  const Wide quotient = a / b;
  return static_cast<int64_t>(quotient - (quotient * b > a));
}

inline int64_t ceil_div(Wide a, Wide b) { return -floor_div(-a, b); }
inline int64_t floor_times(int64_t n, Fraction f) { return floor_div(Wide{n} * f.num, f.den); }
inline int64_t ceil_times(int64_t n, Fraction f) { return ceil_div(Wide{n} * f.num, f.den); }
inline int64_t round_times(int64_t n, Fraction f) { return floor_div(2 * Wide{n} * f.num + f.den, 2 * Wide{f.den}); }

// Walks output * step = input + remainder / step.den from one output to the next, with no division.
class Positions {
 public:
  Positions(int64_t first_output, Fraction step)
      : output(first_output),
        input(floor_times(output, step)),
        remainder(static_cast<int64_t>(Wide{output} * step.num - Wide{input} * step.den)),
        whole_(step.num / step.den),
        lack_(step.den - step.num % step.den),
        den_(step.den) {}

  void advance() {
    const bool carry = remainder >= lack_;
    ++output;
    input += whole_ + carry;
    remainder += (carry ? 0 : den_) - lack_;
  }

  int64_t output;
  int64_t input;
  int64_t remainder;

 private:
  int64_t whole_;
  int64_t lack_;  // of the step to its next whole number
  int64_t den_;
};

}  // namespace pysleep
