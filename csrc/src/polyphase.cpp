#include "polyphase.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "arithmetic.hpp"
#include "filter_tables.hpp"

namespace pysleep {
namespace {

// With more distinct phases than this, weights are blended from a table of kTablePhases instead of stored.
constexpr int64_t kMostStoredPhases = 4096;
constexpr int64_t kTablePhases = 512;
constexpr int kMostLanes = 16;

// The lowpass at each of `times`. Cosines come by recurrence, for all the times at once, which vectorises.
std::vector<double> lowpass(const std::vector<double>& times) {
  const size_t count = times.size();
  std::vector<double> sums(count), current(count), factor(count);
  for (size_t i = 0; i < count; ++i) {
    current[i] = std::abs(times[i]) < kLowpassRadius ? std::cos(std::numbers::pi / 2 * times[i] / kLowpassRadius) : 0;
    factor[i] = 4 * current[i] * current[i] - 2;
  }
  std::vector<double> previous = current;
  for (const double coefficient : kLowpassCosines) {
    for (size_t i = 0; i < count; ++i) {
      sums[i] += coefficient * current[i];
      previous[i] = factor[i] * current[i] - previous[i];
    }
    previous.swap(current);
  }
  return sums;
}

}  // namespace

Polyphase::Polyphase(Fraction step, const Kernels& kernels)
    : kernels_(kernels),
      step_(step),
      stretch_(std::max(step.value(), 1.0)),
      reach_(static_cast<int64_t>(std::ceil(kLowpassRadius * stretch_))) {
  if (step.den <= kMostStoredPhases) {
    make_groups();
  } else {
    make_phase_table();
  }
}

// For inputs -reach to reach, of an output `phase` after input 0. They sum to one, so an offset leaves no ripple.
std::vector<float> Polyphase::weights_at(double phase) const {
  std::vector<double> times(2 * reach_ + 1);
  for (int64_t k = -reach_; k <= reach_; ++k) times[k + reach_] = (static_cast<double>(k) - phase) / stretch_;
  const std::vector<double> values = lowpass(times);
  const double total = std::accumulate(values.begin(), values.end(), 0.0);
  std::vector<float> weights;
  for (const double value : values) weights.push_back(static_cast<float>(value / total));
  return weights;
}

void Polyphase::make_groups() {
  const int64_t lanes = kernels_.lanes, phases = step_.den;
  // A period's last group steps back to end with it. Repeat the phases until that wastes little.
  period_ = phases;
  while (period_ < lanes || (lanes - period_ % lanes) % lanes * 50 > period_) period_ += phases;

  std::vector<std::vector<float>> by_phase;
  for (int64_t output = 0; output < phases; ++output) {
    by_phase.push_back(weights_at(static_cast<double>(output * step_.num % phases) / static_cast<double>(phases)));
  }
  // The weight of input -reach is always zero.
  const auto pairs_for = [&](int64_t outputs) { return (ceil_times(outputs - 1, step_) + 2 * reach_ + 1) / 2; };
  pairs_ = pairs_for(lanes);
  lag_ = std::min(floor_times(lanes / 2, step_) / 2, pairs_ - pairs_for(lanes / 2));
  const int64_t group_size = pairs_ * 2 * lanes;
  weights_.resize(ceil_div(period_, lanes) * group_size);
  for (int64_t start = 0; start < period_; start += lanes) {
    const int64_t first = std::min(start, period_ - lanes), first_input = floor_times(first, step_) - reach_ + 1;
    float* const group_weights = &weights_[start / lanes * group_size];
    groups_.push_back({first, first_input, group_weights});
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const std::vector<float>& weights = by_phase[(first + lane) % phases];
      const int64_t shift = floor_times(first + lane, step_) - reach_ - first_input;
      float* const place = group_weights + 2 * lane;
      for (int64_t k = 1; k <= 2 * reach_; ++k) place[(k + shift) / 2 * 2 * lanes + (k + shift) % 2] = weights[k];
    }
  }
}

void Polyphase::make_phase_table() {
  for (int64_t phase = 0; phase <= kTablePhases; ++phase) {
    std::vector<float> row = weights_at(static_cast<double>(phase) / kTablePhases);
    row.resize(ceil_div(row.size(), kernels_.lanes) * kernels_.lanes);
    weights_.insert(weights_.end(), row.begin(), row.end());
  }
}

Range Polyphase::inputs_for(Range outputs) const {
  return {floor_times(outputs.first, step_) - reach_, floor_times(outputs.stop - 1, step_) + reach_ + 1};
}

void Polyphase::render(Window x, Range outputs, float* out) const {
  if (groups_.empty()) return render_blended(x, outputs, out);
  const int64_t first_whole = std::min(ceil_div(outputs.first, period_) * period_, outputs.stop);
  const int64_t stop_whole = std::max(floor_div(outputs.stop, period_) * period_, first_whole);
  render_within_period(x, {outputs.first, first_whole}, out);
  if (stop_whole > first_whole) {
    convolve(groups_, x, {first_whole / period_, stop_whole / period_}, out + (first_whole - outputs.first));
  }
  render_within_period(x, {stop_whole, outputs.stop}, out + (stop_whole - outputs.first));
}

void Polyphase::convolve(std::span<const PhaseGroup> groups, Window x, Range periods, float* out) const {
  const int64_t stride = period_ / step_.den * step_.num;
  kernels_.convolve({groups.data(), std::ssize(groups), pairs_, lag_, periods.size(), stride, period_},
                    x.at(periods.first * stride + groups.front().first_input), out);
}

// A group at a time, since the first and the last may stick out of the range.
void Polyphase::render_within_period(Window x, Range outputs, float* out) const {
  const int64_t period = floor_div(outputs.first, period_), lanes = kernels_.lanes;
  for (int64_t output = outputs.first; output < outputs.stop;) {
    const int64_t place = output - period * period_;
    const PhaseGroup& group = groups_[place / lanes];
    float vector[kMostLanes];
    convolve({&group, 1}, x, {period, period + 1}, vector);
    const int64_t skipped = place - group.first_output, count = std::min(lanes - skipped, outputs.stop - output);
    out = std::copy_n(vector + skipped, count, out);
    output += count;
  }
}

void Polyphase::render_blended(Window x, Range outputs, float* out) const {
  const int64_t taps = std::ssize(weights_) / (kTablePhases + 1);
  const double to_table = static_cast<double>(kTablePhases) / static_cast<double>(step_.den);
  for (Positions position(outputs.first, step_); position.output < outputs.stop; position.advance()) {
    const double place = static_cast<double>(position.remainder) * to_table;
    const int64_t row = std::min(static_cast<int64_t>(place), kTablePhases - 1);
    const float share = static_cast<float>(place - static_cast<double>(row));
    *out++ = kernels_.blend(&weights_[row * taps], taps, share, x.at(position.input - reach_));
  }
}

}  // namespace pysleep
