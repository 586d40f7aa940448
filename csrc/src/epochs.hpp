#pragma once

#include "pysleep/types.hpp"

namespace pysleep {

// Zeros, all invalid. Memory that is never written, as in a long gap, costs nothing.
std::vector<Epochs> make_epochs(int64_t count, const std::vector<int64_t>& lengths);
Epochs make_epochs(int64_t count, int64_t length);

}  // namespace pysleep
