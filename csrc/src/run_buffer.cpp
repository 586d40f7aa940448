#include "run_buffer.hpp"

#include <algorithm>

#include "arithmetic.hpp"

namespace pysleep {
namespace {

// Records often hold a multiple of 16 samples, which then land on whole cache lines.
int64_t aligned_down(int64_t index) { return index & ~int64_t{15}; }

}  // namespace

void RunBuffer::open(int64_t first_input, int64_t first_output) {
  open_ = true;
  inputs_ = {first_input, first_input};
  next_output_ = first_output;
  first_kept_ = aligned_down(first_input - filter_.reach());
}

float* RunBuffer::room(int64_t count) {
  const size_t needed = inputs_.stop + count + filter_.reach() - first_kept_ + 2 * kSlack;
  if (samples_.size() < needed) samples_.resize(needed);
  return &at(inputs_.stop);
}

void RunBuffer::close() {
  open_ = false;
  continue_past(inputs_.stop - 1, +1);
}

// A smooth signal is turned about its last point, which keeps its value and slope. A step signal is held.
void RunBuffer::continue_past(int64_t edge, int direction) {
  const int64_t depth = filter_.is_smooth() ? inputs_.stop - std::max(inputs_.first, first_kept_) - 1 : 0;
  for (int64_t k = 1; k <= filter_.reach(); ++k) {
    const int64_t index = edge + direction * k;
    if (index >= first_kept_) at(index) = 2 * at(edge) - at(edge - direction * std::min(k, depth));
  }
}

void RunBuffer::render(int64_t stop, float* out) {
  if (first_kept_ < inputs_.first) continue_past(inputs_.first, -1);
  filter_.render({&at(first_kept_), first_kept_}, {next_output_, stop}, out, scratch_);
  next_output_ = stop;

  const int64_t keep =
      aligned_down(std::min(floor_times(stop, filter_.inputs_per_output()), inputs_.stop - 1) - filter_.reach());
  if (open_ && keep > first_kept_) {
    std::copy(&at(keep), &at(inputs_.stop), &at(first_kept_));
    first_kept_ = keep;
  }
}

}  // namespace pysleep
