// All the vector code, in the vector extensions of GCC and Clang. The build sets PYSLEEP_PATH and PYSLEEP_LANES.
//
// It uses no inline function from any header: the linker would keep one copy of that, built for any of the paths.
// An output's arithmetic never depends on its place in a call, which is why chunks and threads change no bit.
#include "kernels.hpp"

#include <utility>

namespace pysleep {
namespace {

constexpr int kLanes = PYSLEEP_LANES;
constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));
using Longs = uint64_t __attribute__((vector_size(4 * kLanes)));

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <class T = Floats>
T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

void store(float* to, Floats value) { __builtin_memcpy(to, &value, sizeof value); }

// Shuffles are quick only within a quad of lanes, or of whole quads. These two pick the even (kStart 0) or the odd
// (kStart 1) of either. Each quad of the first holds two elements of a's quad, then two of b's.
template <int kStart, int... kLane>
Floats alternate_in_quads(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kLane / 4 * 4 + kLane % 4 / 2 * kLanes + kLane % 2 * 2 + kStart)...);
}

template <int kStart, int... kLane>
Floats alternate_quads(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kLane / 4 * 8 + kLane % 4 + 4 * kStart)...);
}

// x[0], x[1], x[0], x[1], ...
Floats repeat_pair(const float* x) { return (Floats)(Longs{} + load<uint64_t>(x)); }

template <int... kLane>
Ints widen_16(const char* from, std::integer_sequence<int, kLane...>) {
  return Ints{load<int16_t>(from + 2 * kLane)...};
}

// Moves each sample to the top of its lane, so that the shift extends its sign.
template <int... kByte>
Ints widen_24(const char* from, std::integer_sequence<int, kByte...>) {
  const Bytes bytes = load<Bytes>(from);
  return (Ints)__builtin_shufflevector(bytes, bytes, (kByte / 4 * 3 + (kByte % 4 > 0 ? kByte % 4 - 1 : 0))...) >> 8;
}

template <int kSampleBytes>
void decode_records(StoredSamples stored, Scaling scaling, float* out) {
  for (int64_t record = 0; record < stored.records; ++record, out += stored.samples) {
    const char* bytes = stored.bytes + record * stored.stride;
    for (int64_t i = 0; i < stored.samples; i += kLanes, bytes += kLanes * kSampleBytes) {
      const Ints digital = kSampleBytes == 2 ? widen_16(bytes, kEachLane)
                                             : widen_24(bytes, std::make_integer_sequence<int, 4 * kLanes>());
      store(out + i, (__builtin_convertvector(digital, Floats) + scaling.offset) * scaling.gain);
    }
  }
}

void decode(const StoredSamples& stored, Scaling scaling, float* out) {
  (stored.sample_bytes == 2 ? decode_records<2> : decode_records<3>)(stored, scaling, out);
}

int64_t count_railed(const float* x, int64_t count, const Rails& rails) {
  const auto near = [&](Floats values, float limit) {
    return (Floats)((Ints)(values - limit) & INT32_MAX) <= rails.tolerance;
  };
  const auto railed = [&](Floats values) { return near(values, rails.limits[0]) | near(values, rails.limits[1]); };
  Ints counts{};
  for (; count >= kLanes; count -= kLanes, x += kLanes) counts -= railed(load(x));
  const Ints last = railed(load(x));
  int64_t total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += counts[lane] - (lane < count ? last[lane] : 0);
  return total;
}

void split_even_odd(const float* x, int count, float* evens, float* odds) {
  for (int m = 0; m < count; m += kLanes) {
    const Floats first = load(x + 2 * m), second = load(x + 2 * m + kLanes);
    const Floats a = alternate_quads<0>(first, second, kEachLane), b = alternate_quads<1>(first, second, kEachLane);
    store(evens + m, alternate_in_quads<0>(a, b, kEachLane));
    store(odds + m, alternate_in_quads<1>(a, b, kEachLane));
  }
}

constexpr int kHalvedVectors = 8;

// Taps that lie a vector apart read the same inputs for neighbouring vectors of outputs. So they are taken together,
// and each load serves them all.
template <int kTaps>
void halve_vectors(const float* taps, const float* evens, const float* odds, float* out) {
  constexpr int kSharing = (kTaps + kLanes - 1) / kLanes;
  Floats sums[kHalvedVectors];
#pragma GCC unroll 16
  for (int v = 0; v < kHalvedVectors; ++v) sums[v] = load(evens + v * kLanes);
#pragma GCC unroll 1
  for (int shift = 0; shift < (kTaps < kLanes ? kTaps : kLanes); ++shift) {
    const auto add_taps = [&]<int kCount>() {
#pragma GCC unroll 16
      for (int step = 0; step < kHalvedVectors + kCount - 1; ++step) {
        const Floats inputs = load(odds + shift + step * kLanes);
#pragma GCC unroll 16
        for (int q = 0; q < kCount; ++q) {
          if (step >= q && step - q < kHalvedVectors) sums[step - q] += taps[shift + q * kLanes] * inputs;
        }
      }
    };
    if (shift + (kSharing - 1) * kLanes < kTaps) {
      add_taps.template operator()<kSharing>();
    } else {
      add_taps.template operator()<kSharing - 1>();
    }
  }
#pragma GCC unroll 16
  for (int v = 0; v < kHalvedVectors; ++v) store(out + v * kLanes, 0.5f * sums[v]);
}

template <int kPairs = 2>
void halve(const Halfband& filter, const float* x, int64_t count, float* out) {
  if constexpr (kPairs < kMostPairs) {
    if (filter.pairs > kPairs) return halve<kPairs + 1>(filter, x, count, out);
  }
  float taps[2 * kPairs];
  for (int k = 0; k < kPairs; ++k) taps[kPairs + k] = taps[kPairs - 1 - k] = 2 * filter.taps[k];
  constexpr int kBlock = 1024, kStep = kHalvedVectors * kLanes, kMargin = 16;
  for (int64_t done = 0; done < count; done += kBlock, x += 2 * kBlock, out += kBlock) {
    const int block = count - done < kBlock ? static_cast<int>(count - done + kStep - 1) / kStep * kStep : kBlock;
    alignas(64) float evens[kBlock + 2 * kMargin], odds[kBlock + 2 * kMargin];
    split_even_odd(x - 2 * kMargin, block + 2 * kMargin, evens, odds);
    for (int m = 0; m < block; m += kStep) {
      halve_vectors<2 * kPairs>(taps, evens + kMargin + m, odds + kMargin + m - kPairs, out + m);
    }
  }
}

// Every row shares the weights, and every load of two inputs feeds two vectors. With six rows that is 8 loads for 12
// independent multiply-adds, which keeps the multipliers busy.
template <int kRows>
void convolve_group(const PhaseGroup& group, const float* x, int64_t input_stride, float* out, int64_t output_stride) {
  Floats low[kRows] = {}, high[kRows] = {};
  const float* const end = group.weights + group.pairs * 2 * kLanes;
  for (const float* weights = group.weights; weights < end; weights += 2 * kLanes, x += 2) {
    const Floats low_weights = load(weights), high_weights = load(weights + kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Floats inputs = repeat_pair(x + row * input_stride);
      low[row] += low_weights * inputs;
      high[row] += high_weights * inputs;
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, out += output_stride) {
    store(out, alternate_in_quads<0>(low[row], high[row], kEachLane) +
                   alternate_in_quads<1>(low[row], high[row], kEachLane));
    __builtin_prefetch(out + kRows * output_stride, 1);  // the hardware does not foresee these scattered stores
  }
}

template <int kRows>
void convolve_rows(Convolution work, const float* x, float* out) {
  const PhaseGroup first = work.groups[0];
  for (const PhaseGroup* group = work.groups; group < work.groups + work.group_count; ++group) {
    convolve_group<kRows>(*group, x + (group->first_input - first.first_input), work.input_stride,
                          out + (group->first_output - first.first_output), work.output_stride);
  }
}

void convolve(const Convolution& work, const float* x, float* out) {
  int64_t row = 0;
  for (; row + kRowsAtOnce <= work.rows; row += kRowsAtOnce) {
    convolve_rows<kRowsAtOnce>(work, x + row * work.input_stride, out + row * work.output_stride);
  }
  for (; row < work.rows; ++row) convolve_rows<1>(work, x + row * work.input_stride, out + row * work.output_stride);
}

float blend(const float* rows, int64_t taps, float share, const float* x) {
  Floats before{}, after{};
  for (int64_t k = 0; k < taps; k += kLanes) {
    before += load(rows + k) * load(x + k);
    after += load(rows + taps + k) * load(x + k);
  }
  const Floats sums = before + share * (after - before);
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
  return total;
}

// IEEE half precision, rounded to nearest even.
Shorts halves(Floats values) {
  const Ints size = (Ints)values & INT32_MAX, sign = (Ints)values >> 16 & 0x8000;
  const Ints normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const Ints subnormal = (Ints)((Floats)size + 0.5f) - (126 << 23);  // the addition does the rounding
  const Ints beyond = 0x7C00 | ((size > 255 << 23) & 0x200);         // infinity or NaN
  const Ints bits = size >= 143 << 23 ? beyond : size < 113 << 23 ? subnormal : normal;
  return __builtin_convertvector(bits | sign, Shorts);
}

void to_half(const float* x, int64_t count, uint16_t* out) {
  const auto convert = [&](int64_t first, int64_t size) {
    Floats values{};
    __builtin_memcpy(&values, x + first, size * sizeof *x);
    const Shorts converted = halves(values);
    __builtin_memcpy(out + first, &converted, size * sizeof *out);
  };
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) convert(done, kLanes);
  if (done < count) convert(done, count - done);
}

}  // namespace

#define PYSLEEP_QUOTE_TOKEN(name) #name
#define PYSLEEP_QUOTE(name) PYSLEEP_QUOTE_TOKEN(name)

namespace PYSLEEP_PATH {
extern constinit const Kernels kernels{
    PYSLEEP_QUOTE(PYSLEEP_PATH), kLanes, decode, count_railed, halve<>, convolve, blend, to_half};
}

}  // namespace pysleep
