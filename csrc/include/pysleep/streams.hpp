// The resampling and epoching of read_epochs, for samples that arrive in chunks. No result depends on the chunking.
// A sample that is not finite is a gap. One object serves one thread at a time, and starts afresh after flush().
#pragma once

#include <span>

#include "pysleep/types.hpp"

namespace pysleep {

// Output j stands at the time of input j * rate_in / rate_out. A gap comes out as NaN.
class Resampler {
 public:
  Resampler(Fraction rate_in, Fraction rate_out);
  Resampler(Resampler&&) noexcept;
  ~Resampler();

  std::vector<float> push(std::span<const float> samples);
  std::vector<float> flush();
  double tail_seconds() const;  // how much input an output waits for

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class Epocher {
 public:
  explicit Epocher(const Channel& channel, std::optional<Fraction> rate = {},
                   const std::optional<Channel>& reference = {}, bool step = false, Fraction epoch_seconds = 30);
  Epocher(Epocher&&) noexcept;
  ~Epocher();

  // Takes samples in their channel's unit, and returns the epochs that they finish. Either side may run ahead.
  Epochs push(std::span<const float> samples, std::span<const float> reference_samples = {});
  Epochs flush();               // drops a partial last epoch
  double tail_seconds() const;  // how much input after its end an epoch waits for

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pysleep
