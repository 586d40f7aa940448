#pragma once

#include "plan.hpp"

namespace pysleep {

// Judges one epoch from its samples before resampling, which may come in pieces.
class EpochCheck {
 public:
  EpochCheck(const Plan& plan, int64_t samples) : plan_(&plan), samples_(samples) {}

  // `reference` is read only if the plan has one.
  void add(const float* channel, const float* reference, int64_t count);

  // No sample is missing, neither electrode is railed, and neither the channel nor the difference is constant.
  // The reference alone may be: that is how a recorder stores its own reference.
  bool is_valid() const;

 private:
  struct Variation {
    template <class Sample>
    void add(Sample sample, int64_t count);

    std::optional<float> first;
    bool found = false;
  };

  void count_railed(const float* x, int64_t count, const Rails& rails, int64_t& railed) const;

  const Plan* plan_;
  int64_t samples_;
  int64_t seen_ = 0;
  int64_t channel_railed_ = 0;
  int64_t reference_railed_ = 0;
  Variation channel_;
  Variation difference_;
};

}  // namespace pysleep
