#include "filter.hpp"

#include <algorithm>
#include <numeric>

#include "arithmetic.hpp"
#include "filter_tables.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

Fraction checked_ratio(Fraction rate_in, Fraction rate_out) {
  check_rate(rate_in);
  check_rate(rate_out);
  const Fraction ratio = rate_in / rate_out;
  if (std::max(ratio.value(), 1 / ratio.value()) > kMaxRateRatio) {
    refuse("the rates ", rate_in.value(), " Hz and ", rate_out.value(), " Hz differ by more than the limit of ",
           kMaxRateRatio, " times");
  }
  return ratio;
}

const Halfband* cheapest_halfband(Fraction ratio, Fraction rate_out) {
  // At a slow rate a long halfband would save next to no work, and make a stream wait noticeably longer.
  const int most_pairs = rate_out.value() < 50 ? 4 : kMostPairs;
  for (const Halfband& halfband : kHalfbands) {
    if (ratio.value() >= halfband.least_ratio && halfband.pairs <= most_pairs) return &halfband;
  }
  return nullptr;
}

}  // namespace

void check_rate(Fraction rate) {
  if (rate.num <= 0 || rate.value() > kMaxRate) {
    refuse("a rate must be above 0 and at most ", kMaxRate, " Hz, not ", rate.value());
  }
}

Filter::Filter(Fraction rate_in, Fraction rate_out, bool step)
    : kernels_(active_kernels()), inputs_per_output_(checked_ratio(rate_in, rate_out)) {
  if (step || rate_in == rate_out) {
    reach_ = ceil_times(1, inputs_per_output_) + 1;
    return;
  }
  Fraction ratio = inputs_per_output_;
  for (; const Halfband* halfband = cheapest_halfband(ratio, rate_out); ratio = ratio / 2)
    halfbands_.push_back(halfband);
  reach_ = lowpass_.emplace(ratio, kernels_).reach();
  for (size_t stage = halfbands_.size(); stage-- > 0;) reach_ = 2 * (reach_ + halfbands_[stage]->pairs);
  // Two more, because a run's first output may stand just before its first sample, and then mirrors further ahead.
  lookahead_ = reach_ += 2;

  // Every render halves the inputs within reach again, so a batch is long beside them. It is whole tiles of the
  // polyphase kernel too, unless very many inputs would wait for one: the outputs are then too few to matter.
  constexpr int64_t kMostWaiting = 1 << 15;
  const int64_t tile = kRowsAtOnce * lowpass_->period();
  const int64_t unit = floor_times(tile, inputs_per_output_) <= kMostWaiting ? tile : 1;
  batch_ = ceil_div(output_at(4 * reach_), unit) * unit;
}

int64_t Filter::output_at(int64_t input) const { return ceil_times(input, 1 / inputs_per_output_); }

int64_t Filter::outputs_ready(int64_t inputs) const {
  return lowpass_ ? output_at(inputs - lookahead_) : floor_times(inputs, 1 / inputs_per_output_);
}

void Filter::render(Window x, Range outputs, float* out, Scratch& scratch) const {
  if (lowpass_) {
    lowpass_->render(halved(x, halfbands_.size(), lowpass_->inputs_for(outputs), scratch), outputs, out);
  } else if (inputs_per_output_ == 1) {
    std::copy_n(x.at(outputs.first), outputs.size(), out);
  } else {
    render_steps(x, outputs, out);
  }
}

// The `wanted` samples of the signal after its first `stages` halvings.
Window Filter::halved(Window x, size_t stages, Range wanted, Scratch& scratch) const {
  if (stages == 0) return x;
  const Halfband& halfband = *halfbands_[stages - 1];
  const int64_t reach = 2 * halfband.pairs - 1;
  const Window before = halved(x, stages - 1, {2 * wanted.first - reach, 2 * wanted.stop - 1 + reach}, scratch);
  AlignedFloats& buffer = scratch[stages % 2];
  buffer.resize(std::max<size_t>(buffer.size(), wanted.size() + 2 * kSlack));
  kernels_.halve(halfband, before.at(2 * wanted.first), wanted.size(), &buffer[kSlack]);
  return {&buffer[kSlack], wanted.first};
}

// Each output is the mean of the inputs from its time until the next output's, or the latest input if rates go up.
void Filter::render_steps(Window x, Range outputs, float* out) const {
  const bool hold = inputs_per_output_.value() < 1;
  for (Positions position(outputs.first, inputs_per_output_); position.output < outputs.stop;) {
    const float* first = x.at(position.input + (!hold && position.remainder > 0));
    position.advance();
    const float* stop = x.at(position.input + (position.remainder > 0));
    *out++ = hold ? *first : static_cast<float>(std::accumulate(first, stop, 0.0) / static_cast<double>(stop - first));
  }
}

}  // namespace pysleep
