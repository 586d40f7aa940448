// The vector code's interface. kernels.cpp is compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace pysleep {

// Kernels work in whole vectors. So they may touch this many floats on either side of a sample buffer, which must be
// finite, and read this many bytes past the end of stored samples.
inline constexpr int kSlack = 256;

// physical = (digital + offset) * gain. With no fused multiply-add in it, every path gives the same bits.
struct Scaling {
  float offset;
  float gain;
};

// `samples` integers from each of `records` records that lie `stride` bytes apart.
struct StoredSamples {
  const char* bytes;
  int sample_bytes;
  int64_t samples;
  int64_t records;
  int64_t stride;
};

// Values that count as equal to the lower or the upper limit.
struct Rails {
  float limits[2];
  float tolerance;
};

// Halves a rate: y[m] = x[2m] / 2 + sum of taps[k] (x[2m - 2k - 1] + x[2m + 2k + 1]).
struct Halfband {
  double least_ratio;  // of its input rate to the final rate
  int pairs;
  float taps[10];
};

// One vector of neighbouring outputs, in each of `rows` periods of a polyphase filter.
struct PhaseGroup {
  const float* weights;  // (pairs, lanes, 2): each output's weights for two inputs at a time
  int64_t pairs;
  int64_t rows;
  int64_t input_stride;
  int64_t output_stride;
};

inline constexpr int kRowsAtOnce = 6;

struct Kernels {
  const char* name;
  int lanes;
  void (*decode)(const StoredSamples& stored, Scaling scaling, float* out);
  int64_t (*count_railed)(const float* x, int64_t count, const Rails& rails);
  void (*halve)(const Halfband& filter, const float* x, int64_t count, float* out);
  void (*convolve)(const PhaseGroup& group, const float* x, float* out);  // writes nothing but its outputs
  // The dot product of x with weights that lie `share` of the way from one row of `taps` to the next.
  float (*blend)(const float* rows, int64_t taps, float share, const float* x);
  void (*to_half)(const float* x, int64_t count, uint16_t* out);
};

const Kernels& active_kernels();

}  // namespace pysleep
