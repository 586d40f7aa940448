#include "pysleep/simd.hpp"

#include <atomic>

#include "kernels.hpp"
#include "text.hpp"

namespace pysleep {

// clang-format off
namespace avx512 { extern const Kernels kernels; }
namespace avx2 { extern const Kernels kernels; }
namespace baseline { extern const Kernels kernels; }
// clang-format on

namespace {

std::atomic<const Kernels*> chosen = nullptr;

std::vector<const Kernels*> supported() {
  std::vector<const Kernels*> paths;
#ifdef PYSLEEP_X86_PATHS
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    paths.push_back(&avx512::kernels);
  }
  if (has_avx2) paths.push_back(&avx2::kernels);
#endif
  paths.push_back(&baseline::kernels);
  return paths;
}

}  // namespace

const Kernels& active_kernels() {
  const Kernels* kernels = chosen;
  return *(kernels ? kernels : supported().front());
}

std::vector<std::string> simd_paths() {
  std::vector<std::string> names;
  for (const Kernels* kernels : supported()) names.emplace_back(kernels->name);
  return names;
}

void use_simd_path(std::string_view name) {
  for (const Kernels* kernels : supported()) {
    if (kernels->name == name) {
      chosen = kernels;
      return;
    }
  }
  refuse("this CPU cannot run the vector path '", name, "'");
}

void to_half(std::span<const float> samples, uint16_t* out) {
  active_kernels().to_half(samples.data(), std::ssize(samples), out);
}

}  // namespace pysleep
