// How one signal is cut into epochs. Files and streams make their plans here, so that they agree.
#pragma once

#include <map>

#include "arithmetic.hpp"
#include "filter.hpp"

namespace pysleep {

// A channel as the cutter sees it: in microvolts, if it is a voltage.
struct Source {
  Source(const Channel& channel, bool step);

  float scale;  // from the channel's unit
  Rails rails;
};

// Filters take a while to design, so signals with the same rates share one.
class Filters {
 public:
  std::shared_ptr<const Filter> get(Fraction rate_in, Fraction rate_out, bool step);

 private:
  std::map<std::array<int64_t, 5>, std::shared_ptr<const Filter>> made_;
};

struct Plan {
  int64_t first_output(int64_t epoch) const { return start + epoch * length; }
  // An epoch owns the inputs from the one nearest its start.
  int64_t first_input(int64_t epoch) const { return round_times(first_output(epoch), filter->inputs_per_output()); }
  int64_t epoch_of(int64_t input) const;

  std::shared_ptr<const Filter> filter;
  int64_t start;   // the first output of epoch 0
  int64_t length;  // outputs in an epoch
  Source channel;
  std::optional<Source> reference;
  bool may_be_steady;
};

void check_epoch_seconds(Fraction epoch_seconds);

struct Request {
  Fraction rate_out() const { return rate.value_or(channel.rate); }
  int64_t length() const;  // outputs in an epoch

  Channel channel;
  std::optional<Channel> reference;
  std::optional<Fraction> rate;
  bool step;
  Fraction epoch_seconds;
  Fraction start_seconds;
};

// One plan, as a rule. A reference at another rate than its channel gets a second, for subtract() to combine.
std::vector<Plan> make_plans(const Request& request, Filters& filters);

void subtract(Epochs& signal, const Epochs& reference);

}  // namespace pysleep
