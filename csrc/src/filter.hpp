#pragma once

#include <array>

#include "polyphase.hpp"

namespace pysleep {

void check_rate(Fraction rate);

// A change of rate, as a pure function of the samples around each output. Threads share one.
// Cheap halfband stages halve a high rate first, and the polyphase lowpass does the rest.
class Filter {
 public:
  using Scratch = std::array<AlignedFloats, 2>;

  // A step signal is held on the way up, and averaged on the way down.
  Filter(Fraction rate_in, Fraction rate_out, bool step);

  const Kernels& kernels() const { return kernels_; }
  Fraction inputs_per_output() const { return inputs_per_output_; }
  bool is_smooth() const { return lowpass_.has_value(); }
  int64_t lookahead() const { return lookahead_; }  // inputs after an output's time that it waits for
  int64_t reach() const { return reach_; }          // no input further from an output's time bears on it
  int64_t batch() const { return batch_; }          // outputs best made together

  int64_t output_at(int64_t input) const;       // the first that is not before it
  int64_t outputs_ready(int64_t inputs) const;  // those that no later input can change
  void render(Window x, Range outputs, float* out, Scratch& scratch) const;

 private:
  Window halved(Window x, size_t stages, Range wanted, Scratch& scratch) const;
  void render_steps(Window x, Range outputs, float* out) const;

  const Kernels& kernels_;
  Fraction inputs_per_output_;
  std::vector<const Halfband*> halfbands_;
  std::optional<Polyphase> lowpass_;
  int64_t batch_ = 1;
  int64_t lookahead_ = 0;
  int64_t reach_;
};

}  // namespace pysleep
