// Loaded ahead of PyTorch, so that autograd takes CUDA tensors on a machine with no driver and no streams.
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <optional>

namespace at {
namespace accelerator {
bool isAccelerator(c10::DeviceType) { return false; }
std::optional<c10::DeviceType> getAccelerator(bool) { return std::nullopt; }
}  // namespace accelerator
}  // namespace at

struct OneDevice : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::Device getDevice() const override { return {c10::kCUDA, 0}; }
};

extern "C" void plug_in() {
  static OneDevice guard;
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, &guard);
}
