#pragma once

#include <cstdint>

namespace pysleep {

// From `first` up to, and without, `stop`.
struct Range {
  int64_t size() const { return stop - first; }

  int64_t first;
  int64_t stop;
};

}  // namespace pysleep
