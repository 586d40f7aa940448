// A recursive filter of four poles, as two second-order sections in SciPy's layout.
#pragma once

#include <span>

namespace pysleep {

// `sections` holds b0, b1, b2, 1, a1, a2 for each section, and `state` two numbers for each, which are carried on.
void run_biquads(std::span<const double, 12> sections, std::span<double, 4> state, std::span<const float> samples,
                 float* out);

}  // namespace pysleep
