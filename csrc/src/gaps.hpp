// In arrays and streams, a gap is a stretch of samples that are not numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace pysleep {

// Anything larger could overflow in a filter, so it is no more a sample than infinity is.
inline constexpr float kLargestSample = 1e30f;

inline bool is_sample(float value) { return std::abs(value) <= kLargestSample; }

// Calls visit(first, count, present) for each stretch of 0 to `count` that is all samples or all gap. Stretches are
// kept short enough for the cache.
template <class Present, class Visit>
void for_each_stretch(int64_t count, Present is_present, Visit visit) {
  constexpr int64_t kLongest = 1 << 14;
  for (int64_t first = 0, stop; first < count; first = stop) {
    const int64_t limit = std::min(count, first + kLongest);
    const bool present = is_present(first);
    // Whole blocks first: a loop with no early exit vectorises.
    constexpr int kBlock = 64;
    for (stop = first + 1; stop + kBlock <= limit; stop += kBlock) {
      int found = 0;
      for (int i = 0; i < kBlock; ++i) found += is_present(stop + i);
      if (found != (present ? kBlock : 0)) break;
    }
    while (stop < limit && is_present(stop) == present) ++stop;
    visit(first, stop - first, present);
  }
}

}  // namespace pysleep
