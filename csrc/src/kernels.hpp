// The vector code's interface. kernels.cpp is compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace pysleep {

// Kernels work in whole vectors. So they may touch this many floats on either side of a sample buffer, which must be
// finite, and read this many bytes past the end of stored samples.
inline constexpr int kSlack = 128;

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

inline constexpr int kMostPairs = 10;

// Halves a rate: y[m] = x[2m] / 2 + sum of taps[k] (x[2m - 2k - 1] + x[2m + 2k + 1]).
struct Halfband {
  double least_ratio;  // of its input rate to the final rate
  int pairs;
  float taps[kMostPairs];
};

// One vector of neighbouring outputs of a polyphase filter. Indices count from the start of a period.
struct PhaseGroup {
  int64_t first_output;
  int64_t first_input;
  const float* weights;  // (pairs, lanes, 2): each output's weights for two inputs at a time
};

// Some groups, in each of `rows` successive periods.
struct Convolution {
  const PhaseGroup* groups;
  int64_t group_count;
  int64_t pairs;  // of inputs that a group reads
  int64_t lag;    // so many first pairs have no weight in its later half, and so many last ones in its earlier half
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
  // x and out point to the first group's first input and output. Nothing but the outputs is written.
  void (*convolve)(const Convolution& work, const float* x, float* out);
  // The dot product of x with weights that lie `share` of the way from one row of `taps` to the next.
  float (*blend)(const float* rows, int64_t taps, float share, const float* x);
  void (*to_half)(const float* x, int64_t count, uint16_t* out);
};

const Kernels& active_kernels();

}  // namespace pysleep
