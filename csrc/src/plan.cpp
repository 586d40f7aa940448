#include "plan.hpp"

#include <algorithm>
#include <cmath>

#include "text.hpp"

namespace pysleep {
namespace {

constexpr float kNoLimit = std::numeric_limits<float>::quiet_NaN();

// A few float32 roundings: the same value may have come through another unit, or another reader.
constexpr float kRailTolerance = 4e-7f;

int64_t whole_samples(const char* what, Fraction seconds, Fraction rate) {
  const Fraction samples = seconds * rate;
  if (samples.den != 1) {
    refuse(what, " of ", seconds.value(), " s is ", samples.value(), " samples at ", rate.value(),
           " Hz; ask for a rate that makes it a whole number");
  }
  return samples.num;
}

// An oximeter's scale ends at 100%, or at 1, but that is a reading and not an overload.
bool is_full_saturation(double limit, double other_limit) {
  const auto is_near = [&](double value) { return std::abs(limit - value) < 1e-5 * value; };
  return other_limit < limit && (is_near(100) || (is_near(1) && other_limit > -1e-5));
}

}  // namespace

Source::Source(const Channel& channel, bool step)
    : scale(static_cast<float>(microvolts_per_unit(channel.unit).value_or(1))), rails{{kNoLimit, kNoLimit}, 0} {
  const double limits[] = {channel.physical_min, channel.physical_max};
  for (int side = 0; side < 2; ++side) {
    const float limit = static_cast<float>(limits[side] * scale);
    if (!std::isfinite(limit)) continue;
    rails.tolerance = std::max(rails.tolerance, kRailTolerance * std::abs(limit));
    if (!(step && is_full_saturation(limits[side], limits[1 - side]))) rails.limits[side] = limit;
  }
}

std::shared_ptr<const Filter> Filters::get(Fraction rate_in, Fraction rate_out, bool step) {
  auto& filter = made_[{rate_in.num, rate_in.den, rate_out.num, rate_out.den, step}];
  if (!filter) filter = std::make_shared<const Filter>(rate_in, rate_out, step);
  return filter;
}

// The last epoch whose first output stands before input + 1/2.
int64_t Plan::epoch_of(int64_t input) const {
  const Fraction step = filter->inputs_per_output();
  const int64_t last_output = ceil_div(Wide{2 * input + 1} * step.den, 2 * Wide{step.num}) - 1;
  return floor_div(last_output - start, length);
}

void check_epoch_seconds(Fraction epoch_seconds) {
  if (epoch_seconds.num <= 0 || epoch_seconds.value() > kMaxSeconds) {
    refuse("epoch_seconds must be above 0 and at most ", kMaxDays, " days, not ", epoch_seconds.value());
  }
}

int64_t Request::length() const {
  check_epoch_seconds(epoch_seconds);
  if (rate) check_rate(*rate);
  return whole_samples("an epoch", epoch_seconds, rate_out());
}

std::vector<Plan> make_plans(const Request& request, Filters& filters) {
  const auto plan_for = [&](const Channel& channel, bool may_be_steady) {
    Plan plan{filters.get(channel.rate, request.rate_out(), request.step),
              whole_samples("a start", request.start_seconds, request.rate_out()),
              request.length(),
              Source(channel, request.step),
              std::nullopt,
              may_be_steady};
    if ((channel.rate * request.epoch_seconds).value() < 1) {
      refuse("an epoch of ", request.epoch_seconds.value(), " s is shorter than a sample at ", channel.rate.value(),
             " Hz");
    }
    return plan;
  };
  std::vector<Plan> plans{plan_for(request.channel, request.step)};
  if (request.reference && request.reference->rate == request.channel.rate) {
    plans.front().reference.emplace(*request.reference, request.step);
  } else if (request.reference) {
    plans.push_back(plan_for(*request.reference, true));
  }
  return plans;
}

void subtract(Epochs& signal, const Epochs& reference) {
  for (int64_t i = 0; i < signal.count * signal.length; ++i) signal.samples[i] -= reference.samples[i];
  for (int64_t epoch = 0; epoch < signal.count; ++epoch) signal.valid[epoch] &= reference.valid[epoch];
}

}  // namespace pysleep
