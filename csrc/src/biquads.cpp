#include "biquads.hpp"

namespace pysleep {
namespace {

struct Section {
  double step(double x) {
    const double y = b0 * x + first;
    first = b1 * x - a1 * y + second;
    second = b2 * x - a2 * y;
    return y;
  }

  double b0, b1, b2, a1, a2, first, second;
};

}  // namespace

void run_biquads(std::span<const double, 12> sections, std::span<double, 4> state, std::span<const float> samples,
                 float* out) {
  // Local copies stay in registers, which is what makes this quicker than scipy.signal.sosfilt.
  Section one{sections[0], sections[1], sections[2], sections[4], sections[5], state[0], state[1]};
  Section two{sections[6], sections[7], sections[8], sections[10], sections[11], state[2], state[3]};
  for (const float sample : samples) *out++ = static_cast<float>(two.step(one.step(sample)));
  state[0] = one.first, state[1] = one.second, state[2] = two.first, state[3] = two.second;
}

}  // namespace pysleep
