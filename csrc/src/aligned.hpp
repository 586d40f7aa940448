#pragma once

#include <new>
#include <vector>

namespace pysleep {

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  T* allocate(std::size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kAlignment)); }
  void deallocate(T* memory, std::size_t) { operator delete(memory, kAlignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

// A vector load or store that straddles two cache lines costs double.
using AlignedFloats = std::vector<float, CacheLineAllocator<float>>;

}  // namespace pysleep
