// The vector code is built for several instruction sets, and the best that the CPU has is used.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pysleep {

// Those of "avx512", "avx2" and "baseline" that this CPU can run, best first.
std::vector<std::string> simd_paths();

// For tests and benchmarks: calls and streams that start from now on use this path.
void use_simd_path(std::string_view name);

// Writes the bits of each sample in IEEE half precision to `out`, for storing epochs in half the space.
void to_half(std::span<const float> samples, uint16_t* out);

}  // namespace pysleep
