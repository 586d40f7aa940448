// The values that the library takes and gives.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace pysleep {

// Bad input. The message names the file, the field and the value.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// An exact rate or time, kept in lowest terms. Arithmetic that would overflow throws InputError.
struct Fraction {
  Fraction(int64_t numerator = 0, int64_t denominator = 1);
  double value() const { return static_cast<double>(num) / static_cast<double>(den); }
  bool operator==(const Fraction&) const = default;

  int64_t num;
  int64_t den;
};

Fraction operator*(Fraction a, Fraction b);
Fraction operator/(Fraction a, Fraction b);

struct Channel {
  std::string label;  // UTF-8, like all text here
  Fraction rate;      // Hz
  std::string unit = "";
  double physical_min = -std::numeric_limits<double>::infinity();  // in `unit`
  double physical_max = std::numeric_limits<double>::infinity();
};

// Nothing where the unit is not known to be a voltage.
std::optional<double> microvolts_per_unit(std::string_view unit);

struct FreeSamples {
  void operator()(float* samples) const;
  size_t mapped_bytes = 0;
};

// One signal, cut into `count` epochs of `length` samples. Voltages are in microvolts, and gaps hold zeros.
struct Epochs {
  int64_t count;
  int64_t length;
  std::unique_ptr<float[], FreeSamples> samples;  // row by row
  std::vector<uint8_t> valid;                     // 0 or 1 for each epoch
};

// Anything beyond these is taken for damage or a mistake, and refused.
inline constexpr int64_t kMaxDays = 60;
inline constexpr int64_t kMaxRate = 100'000;      // Hz
inline constexpr int64_t kMaxRateRatio = 50'000;  // between a signal's rate and the rate asked for, either way
inline constexpr int64_t kMaxAnnotations = 2'000'000;
inline constexpr int64_t kMaxEpochs = int64_t{1} << 27;
inline constexpr int64_t kMaxSamples = int64_t{1} << 33;  // returned by one call

}  // namespace pysleep
