#include "validity.hpp"

#include <algorithm>

namespace pysleep {

template <class Sample>
void EpochCheck::Variation::add(Sample sample, int64_t count) {
  if (!first) first = sample(0);
  for (int64_t i = 0; i < count && !found; ++i) found = sample(i) != *first;
}

// Stops once the samples that are left could not make a majority, which in a good epoch is halfway.
void EpochCheck::count_railed(const float* x, int64_t count, const Rails& rails, int64_t& railed) const {
  constexpr int64_t kLeast = 64, kMost = 1 << 20;
  for (int64_t done = 0; done < count;) {
    const int64_t undecided = railed + (samples_ - seen_ - done) - samples_ / 2;
    if (undecided <= 0) return;
    const int64_t piece = std::min(count - done, std::clamp(undecided, kLeast, kMost));
    railed += plan_->filter->kernels().count_railed(x + done, piece, rails);
    done += piece;
  }
}

void EpochCheck::add(const float* channel, const float* reference, int64_t count) {
  count_railed(channel, count, plan_->channel.rails, channel_railed_);
  channel_.add([&](int64_t i) { return channel[i]; }, count);
  if (plan_->reference) {
    count_railed(reference, count, plan_->reference->rails, reference_railed_);
    difference_.add([&](int64_t i) { return channel[i] - reference[i]; }, count);
  }
  seen_ += count;
}

bool EpochCheck::is_valid() const {
  const bool varies = channel_.found && (difference_.found || !plan_->reference);
  const bool railed = 2 * std::max(channel_railed_, reference_railed_) > samples_;
  return seen_ == samples_ && !railed && (varies || plan_->may_be_steady);
}

}  // namespace pysleep
