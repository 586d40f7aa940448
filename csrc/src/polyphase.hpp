#pragma once

#include <span>
#include <vector>

#include "aligned.hpp"
#include "kernels.hpp"
#include "pysleep/types.hpp"
#include "range.hpp"

namespace pysleep {

// A signal's samples, addressed by their index in the whole signal.
struct Window {
  const float* at(int64_t index) const { return samples + (index - first); }

  const float* samples;
  int64_t first;
};

// The sharp lowpass filter, evaluated at the outputs' times. Output j stands at input j * step.
class Polyphase {
 public:
  Polyphase(Fraction step, const Kernels& kernels);
  Polyphase(const Polyphase&) = delete;  // the groups point into the weights

  int64_t reach() const { return reach_; }    // inputs this far from floor(j * step) bear on output j
  int64_t period() const { return period_; }  // outputs after which the groups repeat, or 1 if there are none
  Range inputs_for(Range outputs) const;
  void render(Window x, Range outputs, float* out) const;

 private:
  std::vector<float> weights_at(double phase) const;
  void make_groups();
  void make_phase_table();
  void convolve(std::span<const PhaseGroup> groups, Window x, Range periods, float* out) const;
  void render_within_period(Window x, Range outputs, float* out) const;
  void render_blended(Window x, Range outputs, float* out) const;

  const Kernels& kernels_;
  Fraction step_;
  double stretch_;  // inputs for each sample of the lower rate
  int64_t reach_;
  int64_t period_ = 1;
  int64_t pairs_ = 0;  // these two as in Convolution
  int64_t lag_ = 0;
  std::vector<PhaseGroup> groups_;
  AlignedFloats weights_;
};

}  // namespace pysleep
