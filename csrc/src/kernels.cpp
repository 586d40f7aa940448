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

// The even (kStart 0) or odd (kStart 1) elements of a and then b.
template <int kStart, int... kLane>
Floats alternate(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kStart)...);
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

void halve(const Halfband& filter, const float* x, int64_t count, float* out) {
  constexpr int kBlock = 1024, kVectors = 4, kMargin = 16;
  const int pairs = filter.pairs;
  for (int64_t done = 0; done < count; done += kBlock, x += 2 * kBlock, out += kBlock) {
    const int block = count - done < kBlock ? static_cast<int>(count - done) : kBlock;
    const int whole = (block + kVectors * kLanes - 1) / (kVectors * kLanes) * (kVectors * kLanes);
    alignas(64) float evens[kBlock + 2 * kMargin], odds[kBlock + 2 * kMargin];
    for (int m = -kMargin; m < whole + kMargin; m += kLanes) {
      const Floats a = load(x + 2 * m), b = load(x + 2 * m + kLanes);
      store(evens + kMargin + m, alternate<0>(a, b, kEachLane));
      store(odds + kMargin + m, alternate<1>(a, b, kEachLane));
    }
    for (int m = 0; m < whole; m += kVectors * kLanes) {
      Floats sums[kVectors];
      for (int v = 0; v < kVectors; ++v) sums[v] = 0.5f * load(evens + kMargin + m + v * kLanes);
      for (int k = 0; k < pairs; ++k) {
        for (int v = 0; v < kVectors; ++v) {
          const float* centre = odds + kMargin + m + v * kLanes;
          sums[v] += filter.taps[k] * (load(centre + k) + load(centre - k - 1));
        }
      }
      for (int v = 0; v < kVectors; ++v) store(out + m + v * kLanes, sums[v]);
    }
  }
}

// Every row shares the weights, and every load of two inputs feeds two vectors. With six rows that is 8 loads for 12
// independent multiply-adds, which keeps the multipliers busy.
template <int kRows>
void convolve_rows(const PhaseGroup& group, const float* x, float* out) {
  Floats low[kRows] = {}, high[kRows] = {};
  const float* weights = group.weights;
  for (int64_t pair = 0; pair < group.pairs; ++pair, weights += 2 * kLanes, x += 2) {
    const Floats low_weights = load(weights), high_weights = load(weights + kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Floats inputs = repeat_pair(x + row * group.input_stride);
      low[row] += low_weights * inputs;
      high[row] += high_weights * inputs;
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    store(out + row * group.output_stride,
          alternate<0>(low[row], high[row], kEachLane) + alternate<1>(low[row], high[row], kEachLane));
  }
}

void convolve(const PhaseGroup& shared, const float* x, float* out) {
  const PhaseGroup group = shared;  // a copy cannot alias the output
  int64_t row = 0;
  for (; row + kRowsAtOnce <= group.rows; row += kRowsAtOnce) {
    convolve_rows<kRowsAtOnce>(group, x + row * group.input_stride, out + row * group.output_stride);
  }
  for (; row < group.rows; ++row) {
    convolve_rows<1>(group, x + row * group.input_stride, out + row * group.output_stride);
  }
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
    PYSLEEP_QUOTE(PYSLEEP_PATH), kLanes, decode, count_railed, halve, convolve, blend, to_half};
}

}  // namespace pysleep
