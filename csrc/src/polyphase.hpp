#pragma once

#include <vector>

#include "kernels.hpp"
#include "pysleep/types.hpp"

namespace pysleep {

// Indices of samples from `first` up to, and without, `stop`.
struct Range {
  int64_t size() const { return stop - first; }

  int64_t first;
  int64_t stop;
};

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

  int64_t reach() const { return reach_; }    // inputs this far from floor(j * step) bear on output j
  int64_t period() const { return period_; }  // outputs after which the groups repeat, or 1 if there are none
  Range inputs_for(Range outputs) const;
  void render(Window x, Range outputs, float* out) const;

 private:
  // Neighbouring outputs that fill one vector. Indices count from the start of a period.
  struct Group {
    int64_t first_output;
    int64_t first_input;
    int64_t pairs;
    size_t weights;
  };

  std::vector<float> weights_at(double phase) const;
  void make_groups();
  void make_phase_table();
  void render_group(const Group& group, Window x, Range outputs, float* out) const;
  void render_blended(Window x, Range outputs, float* out) const;

  const Kernels& kernels_;
  Fraction step_;
  double stretch_;  // inputs for each sample of the lower rate
  int64_t reach_;
  int64_t period_ = 1;
  std::vector<Group> groups_;
  std::vector<float> weights_;
};

}  // namespace pysleep
