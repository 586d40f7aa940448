#include <deque>
#include <utility>

#include "cutter.hpp"
#include "epochs.hpp"
#include "gaps.hpp"
#include "pysleep/streams.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

// A Cutter that is fed from arrays, and the epochs that it is working on.
class Lane {
 public:
  Lane(const Plan& plan, bool has_range)
      : plan_(plan), has_range_(has_range), cutter_(plan, {}), open_(make_epochs(0, plan.length)) {}

  // `reference` is as long as `channel` if the plan has one.
  void push(std::span<const float> channel, std::span<const float> reference) {
    const int64_t count = std::ssize(channel);
    make_room(plan_.epoch_of(inputs_ + count) + 1);
    const float scale = plan_.channel.scale, reference_scale = plan_.reference.value_or(plan_.channel).scale;
    if (!plan_.reference) reference = channel;
    const auto is_present = [&](int64_t i) {
      return is_sample(std::abs(channel[i] * scale) + std::abs(reference[i] * reference_scale));
    };
    for_each_stretch(count, is_present, [&](int64_t first, int64_t size, bool present) {
      in_run_ = present && has_range_;
      if (!in_run_) return cutter_.end_run();
      cutter_.add(inputs_ + first, size, [&](Cutter::Room room) {
        for (int64_t i = 0; i < size; ++i) room.channel[i] = channel[first + i] * scale;
        if (!plan_.reference) return;
        for (int64_t i = 0; i < size; ++i) room.reference[i] = reference[first + i] * reference_scale;
      });
      cutter_.render_batches();
    });
    inputs_ += count;
    finish(inputs_ - (in_run_ ? plan_.filter->lookahead() : 0));
  }

  void end() {
    cutter_.end_run();
    finish(inputs_);
  }

  int64_t finished() const { return finished_ - taken_; }

  Epochs take(int64_t count) {
    if (count == 0) return make_epochs(0, plan_.length);
    cutter_.render_ready();
    Epochs taken = std::exchange(open_, copy_of_open(count, open_.count - count));
    taken.count = count;
    taken.valid.resize(count);
    taken_ += count;
    return taken;
  }

 private:
  // Epochs that end within so many inputs are finished.
  void finish(int64_t inputs) {
    const int64_t outputs = floor_times(inputs, 1 / plan_.filter->inputs_per_output());
    finished_ = std::max(finished_, outputs / plan_.length);
  }

  // Room for `count` epochs, starting with the open ones from `first` on.
  Epochs copy_of_open(int64_t first, int64_t count) {
    Epochs copy = make_epochs(count, plan_.length);
    std::copy(&open_.samples[first * plan_.length], &open_.samples[open_.count * plan_.length], copy.samples.get());
    std::copy(open_.valid.begin() + first, open_.valid.end(), copy.valid.begin());
    cutter_.redirect({{taken_ + first, taken_ + first + count}, copy.samples.get(), copy.valid.data()});
    return copy;
  }

  void make_room(int64_t stop_epoch) {
    if (stop_epoch - taken_ > open_.count) open_ = copy_of_open(0, stop_epoch - taken_);
  }

  const Plan& plan_;
  bool has_range_;
  Cutter cutter_;
  Epochs open_;  // from epoch taken_ on
  bool in_run_ = false;
  int64_t inputs_ = 0;
  int64_t finished_ = 0;
  int64_t taken_ = 0;
};

bool has_range(const Channel& channel) { return channel.physical_min != channel.physical_max; }

}  // namespace

struct Epocher::State {
  explicit State(const Request& request) : request(request) {
    Filters filters;
    plans = make_plans(request, filters);
    restart();
  }

  void restart() {
    lanes.clear();
    for (const Plan& plan : plans) {
      lanes.emplace_back(plan, has_range(request.channel) && has_range(request.reference.value_or(request.channel)));
    }
    channel_ahead.clear();
    reference_ahead.clear();
  }

  // Feeds the one lane the samples that both sides have, and keeps the rest.
  void push_paired(std::span<const float> channel, std::span<const float> reference) {
    const auto with_kept = [](std::vector<float>& kept, std::span<const float> fresh) {
      if (kept.empty()) return fresh;
      kept.insert(kept.end(), fresh.begin(), fresh.end());
      return std::span<const float>(kept);
    };
    channel = with_kept(channel_ahead, channel);
    reference = with_kept(reference_ahead, reference);
    const size_t count = std::min(channel.size(), reference.size());
    lanes.front().push(channel.first(count), reference.first(count));
    channel_ahead = std::vector(channel.begin() + count, channel.end());
    reference_ahead = std::vector(reference.begin() + count, reference.end());
  }

  Epochs take_finished() {
    const int64_t count = std::min(lanes.front().finished(), lanes.back().finished());
    Epochs epochs = lanes.front().take(count);
    if (lanes.size() == 2) subtract(epochs, lanes.back().take(count));
    return epochs;
  }

  Request request;
  std::vector<Plan> plans;
  std::deque<Lane> lanes;  // one for each plan
  std::vector<float> channel_ahead;
  std::vector<float> reference_ahead;
};

Epocher::Epocher(const Channel& channel, std::optional<Fraction> rate, const std::optional<Channel>& reference,
                 bool step, Fraction epoch_seconds)
    : state_(naming("signal '" + channel.label + "'", [&] {
        return std::make_unique<State>(Request{channel, reference, rate, step, epoch_seconds, 0});
      })) {}

Epocher::Epocher(Epocher&&) noexcept = default;
Epocher::~Epocher() = default;

Epochs Epocher::push(std::span<const float> samples, std::span<const float> reference_samples) {
  State& state = *state_;
  if (!state.request.reference && !reference_samples.empty()) {
    refuse("signal '", state.request.channel.label, "' has no reference, but reference samples were given");
  }
  if (state.plans.front().reference) {
    state.push_paired(samples, reference_samples);
  } else {
    state.lanes.front().push(samples, {});
    if (state.lanes.size() == 2) state.lanes.back().push(reference_samples, {});
  }
  return state.take_finished();
}

Epochs Epocher::flush() {
  for (Lane& lane : state_->lanes) lane.end();
  Epochs epochs = state_->take_finished();
  state_->restart();
  return epochs;
}

double Epocher::tail_seconds() const {
  double longest = 0;
  for (const Plan& plan : state_->plans) {
    const Fraction rate_in = state_->request.rate_out() * plan.filter->inputs_per_output();
    longest = std::max(longest, static_cast<double>(plan.filter->lookahead()) / rate_in.value());
  }
  return longest;
}

}  // namespace pysleep
