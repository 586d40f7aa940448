#pragma once

#include <cstdint>
#include <functional>

namespace pysleep {

// The cores that this process may run on.
int available_cores();

// Runs task(0) to task(count - 1), and rethrows the first failure. No thread outlives the call, so a fork finds none.
void run_in_parallel(int64_t count, int threads, const std::function<void(int64_t)>& task);

}  // namespace pysleep
