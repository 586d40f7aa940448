#pragma once

#include "filter.hpp"

namespace pysleep {

// Feeds a Filter with one run of samples that has no gap, keeping only those that outputs still need.
// The run is continued past both ends from its own samples, so nothing is ever filtered across a gap.
class RunBuffer {
 public:
  explicit RunBuffer(const Filter& filter) : filter_(filter) {}

  void open(int64_t first_input, int64_t first_output);
  float* room(int64_t count);  // for the next samples, with kSlack after it
  void commit(int64_t count) { inputs_.stop += count; }
  void close();

  bool is_open() const { return open_; }
  int64_t next_input() const { return inputs_.stop; }
  int64_t next_output() const { return next_output_; }
  int64_t outputs_ready() const { return filter_.outputs_ready(inputs_.stop); }

  // Makes the outputs from next_output() up to `stop`. They must be ready, or the run closed.
  void render(int64_t stop, float* out);

 private:
  float& at(int64_t index) { return samples_[kSlack + (index - first_kept_)]; }
  void continue_past(int64_t edge, int direction);

  const Filter& filter_;
  bool open_ = false;
  Range inputs_{0, 0};
  int64_t next_output_ = 0;
  int64_t first_kept_ = 0;
  AlignedFloats samples_;
  Filter::Scratch scratch_;
};

}  // namespace pysleep
