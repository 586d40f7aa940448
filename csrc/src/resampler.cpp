#include "arithmetic.hpp"
#include "gaps.hpp"
#include "pysleep/streams.hpp"
#include "run_buffer.hpp"

namespace pysleep {

struct Resampler::State {
  State(Fraction rate_in, Fraction rate_out) : rate(rate_in), filter(rate_in, rate_out, false), run(filter) {}

  void render(int64_t stop, std::vector<float>& out) {
    if (stop <= outputs) return;
    out.resize(out.size() + (stop - outputs));
    run.render(stop, &out[out.size() - (stop - outputs)]);
    outputs = stop;
  }

  void add(std::span<const float> samples, std::vector<float>& out) {
    if (!run.is_open()) run.open(inputs, outputs);
    std::copy(samples.begin(), samples.end(), run.room(std::ssize(samples)));
    run.commit(std::ssize(samples));
    inputs += std::ssize(samples);
    render(run.outputs_ready() / filter.batch() * filter.batch(), out);
  }

  void add_gap(int64_t count, std::vector<float>& out) {
    if (run.is_open()) {
      run.close();
      render(filter.output_at(inputs), out);
    }
    inputs += count;
    out.resize(out.size() + (filter.output_at(inputs) - outputs), std::numeric_limits<float>::quiet_NaN());
    outputs = filter.output_at(inputs);
  }

  Fraction rate;
  Filter filter;
  RunBuffer run;
  int64_t inputs = 0;
  int64_t outputs = 0;
};

Resampler::Resampler(Fraction rate_in, Fraction rate_out) : state_(std::make_unique<State>(rate_in, rate_out)) {}
Resampler::Resampler(Resampler&&) noexcept = default;
Resampler::~Resampler() = default;

std::vector<float> Resampler::push(std::span<const float> samples) {
  State& state = *state_;
  if (!state.filter.is_smooth()) return {samples.begin(), samples.end()};
  std::vector<float> out;
  out.reserve(state.filter.output_at(state.inputs + std::ssize(samples)) - state.outputs);
  for_each_stretch(
      std::ssize(samples), [&](int64_t i) { return is_sample(samples[i]); },
      [&](int64_t first, int64_t count, bool present) {
        present ? state.add(samples.subspan(first, count), out) : state.add_gap(count, out);
      });
  if (state.run.is_open()) state.render(state.run.outputs_ready(), out);
  return out;
}

std::vector<float> Resampler::flush() {
  std::vector<float> out;
  state_->add_gap(0, out);
  state_->inputs = state_->outputs = 0;
  return out;
}

double Resampler::tail_seconds() const {
  return static_cast<double>(state_->filter.lookahead()) / state_->rate.value();
}

}  // namespace pysleep
