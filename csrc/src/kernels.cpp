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

// The elements kIndex... of a followed by b.
template <int... kIndex, class Vector>
Vector pick(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kIndex...);
#else
  return __builtin_shuffle(a, b, decltype(a == b){kIndex...});
#endif
}

// Shuffles are quick only within a quad of lanes, or of whole quads. These two pick the even (kStart 0) or the odd
// (kStart 1) of either. Each quad of the first holds two elements of a's quad, then two of b's.
template <int kStart, int... kLane>
Floats alternate_in_quads(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return pick<(kLane / 4 * 4 + kLane % 4 / 2 * kLanes + kLane % 2 * 2 + kStart)...>(a, b);
}

template <int kStart, int... kLane>
Floats alternate_quads(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return pick<(kLane / 4 * 8 + kLane % 4 + 4 * kStart)...>(a, b);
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
  return (Ints)pick<(kByte / 4 * 3 + (kByte % 4 > 0 ? kByte % 4 - 1 : 0))...>(bytes, bytes) >> 8;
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

// The vector at x + kShift, from loads at multiples of four. Many shifts share those, and few straddle cache lines.
template <int kShift, int... kLane>
Floats load_shifted(const float* x, std::integer_sequence<int, kLane...>) {
  constexpr int kWithin = kShift & 3;
  const Floats a = load(x + kShift - kWithin), b = load(x + kShift - kWithin + 4);
  return pick<(kLane + kWithin + (kLane % 4 + kWithin < 4 ? 0 : kLanes - 4))...>(a, b);
}

template <int... kPair>
void halve_split(const Halfband& filter, const float* evens, const float* odds, int count, float* out,
                 std::integer_sequence<int, kPair...>) {
  const float taps[] = {filter.taps[kPair]...};
  for (int m = 0; m < count; m += kLanes) {
    Floats sums[2] = {0.5f * load(evens + m), {}};  // two, to shorten the chain of additions
    ((sums[kPair % 2] +=
      taps[kPair] * (load_shifted<kPair>(odds + m, kEachLane) + load_shifted<-kPair - 1>(odds + m, kEachLane))),
     ...);
    store(out + m, sums[0] + sums[1]);
  }
}

template <int kPairs = 2>
void halve(const Halfband& filter, const float* x, int64_t count, float* out) {
  if constexpr (kPairs < kMostPairs) {
    if (filter.pairs > kPairs) return halve<kPairs + 1>(filter, x, count, out);
  }
  constexpr int kBlock = 1024, kMargin = 16;
  for (int64_t done = 0; done < count; done += kBlock, x += 2 * kBlock, out += kBlock) {
    const int block = count - done < kBlock ? static_cast<int>(count - done) : kBlock;
    alignas(64) float evens[kBlock + 2 * kMargin], odds[kBlock + 2 * kMargin];
    split_even_odd(x - 2 * kMargin, block + 2 * kMargin, evens, odds);
    halve_split(filter, evens + kMargin, odds + kMargin, block, out, std::make_integer_sequence<int, kPairs>());
  }
}

// The sums of neighbouring elements of a, then those of b.
template <int... kHalf>
Floats add_pairs(Floats a, Floats b, std::integer_sequence<int, kHalf...>) {
  const Longs sums = (Longs)(alternate_in_quads<0>(a, b, kEachLane) + alternate_in_quads<1>(a, b, kEachLane));
  return (Floats)pick<(2 * kHalf % (kLanes / 2) + 2 * kHalf / (kLanes / 2))...>(sums, sums);
}

// Every row shares the weights, and every load of two inputs feeds two vectors. With six rows that is 8 loads for 12
// independent multiply-adds, which keeps the multipliers busy.
template <int kRows>
[[gnu::always_inline]] inline void convolve_group(const Convolution& work, const float* weights, const float* x,
                                                  float* out) {
  Floats early[kRows] = {}, late[kRows] = {};
  const auto add = [&](int64_t pairs, bool to_early, bool to_late) __attribute__((always_inline)) {
    for (const float* const end = x + 2 * pairs; x < end; x += 2, weights += 2 * kLanes) {
      const Floats early_weights = load(weights), late_weights = load(weights + kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const Floats inputs = repeat_pair(x + row * work.input_stride);
        if (to_early) early[row] += early_weights * inputs;
        if (to_late) late[row] += late_weights * inputs;
      }
    }
  };
  add(work.lag, true, false);
  add(work.pairs - 2 * work.lag, true, true);
  add(work.lag, false, true);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, out += work.output_stride) {
    store(out, add_pairs(early[row], late[row], std::make_integer_sequence<int, kLanes / 2>()));
    __builtin_prefetch(out + kRows * work.output_stride, 1);  // the hardware does not foresee these scattered stores
  }
}

template <int kRows>
void convolve_rows(Convolution work, const float* x, float* out) {
  const PhaseGroup first = work.groups[0];
  for (const PhaseGroup* group = work.groups; group < work.groups + work.group_count; ++group) {
    convolve_group<kRows>(work, group->weights, x + (group->first_input - first.first_input),
                          out + (group->first_output - first.first_output));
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
