#include "cutter.hpp"

#include <algorithm>

namespace pysleep {

Cutter::Cutter(const Plan& plan, Destination destination)
    : plan_(plan), destination_(destination), run_(*plan.filter), check_(plan, 0) {}

// Where the outputs of a run that starts at `input` start, and those of one that stops there stop. The two differ when
// an epoch's border falls between samples: the run must then cover the whole of the epoch that it fills.
Range Cutter::outputs_beside(int64_t input) const {
  const int64_t epoch = plan_.epoch_of(input), output = plan_.filter->output_at(input);
  const int64_t border = plan_.first_input(epoch) == input ? plan_.first_output(epoch) : output;
  return {std::min(border, output), std::max(border, output)};
}

Cutter::Room Cutter::make_room(int64_t first, int64_t count) {
  if (first > run_.next_input()) end_run();
  if (!run_.is_open()) {
    run_.open(first, std::max(outputs_beside(first).first, plan_.first_output(destination_.epochs.first)));
  }
  if (plan_.reference) reference_.resize(std::max<size_t>(reference_.size(), count + kSlack));
  return {run_.room(count), reference_.data()};
}

void Cutter::commit(Room room, int64_t first, int64_t count) {
  const Range fresh{run_.next_input(), first + count};
  if (fresh.size() <= 0) return;
  if (const int64_t repeated = fresh.first - first; repeated > 0) {
    std::copy(room.channel + repeated, room.channel + count, room.channel);
    if (plan_.reference) std::copy(room.reference + repeated, room.reference + count, room.reference);
  }
  check(room, fresh);
  if (plan_.reference) {
    for (int64_t i = 0; i < fresh.size(); ++i) room.channel[i] -= room.reference[i];
  }
  run_.commit(fresh.size());
}

void Cutter::check(Room room, Range inputs) {
  for (int64_t input = inputs.first; input < inputs.stop; input = checked_inputs_.stop) {
    if (input >= checked_inputs_.stop) {
      checked_epoch_ = plan_.epoch_of(input);
      checked_inputs_ = {plan_.first_input(checked_epoch_), plan_.first_input(checked_epoch_ + 1)};
      check_ = EpochCheck(plan_, checked_inputs_.size());
    }
    if (checked_epoch_ < destination_.epochs.first || checked_epoch_ >= destination_.epochs.stop) continue;
    const int64_t offset = input - inputs.first;
    check_.add(room.channel + offset, plan_.reference ? room.reference + offset : nullptr,
               std::min(inputs.stop, checked_inputs_.stop) - input);
    destination_.valid[checked_epoch_ - destination_.epochs.first] = check_.is_valid();
  }
}

void Cutter::render(int64_t stop) {
  stop = std::min(stop, plan_.first_output(destination_.epochs.stop));
  if (stop <= run_.next_output()) return;
  run_.render(stop, destination_.samples + (run_.next_output() - plan_.first_output(destination_.epochs.first)));
}

void Cutter::render_batches() {
  if (run_.is_open()) render(floor_div(run_.outputs_ready(), plan_.filter->batch()) * plan_.filter->batch());
}

void Cutter::render_ready() {
  if (run_.is_open()) render(run_.outputs_ready());
}

void Cutter::end_run() {
  if (!run_.is_open()) return;
  run_.close();
  render(outputs_beside(run_.next_input()).stop);
}

}  // namespace pysleep
