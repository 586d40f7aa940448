// Memory for results. Page faults are a large part of a read, so big results ask for huge pages.
#include <sys/mman.h>

#include <cstdlib>
#include <new>

#include "pysleep/types.hpp"

namespace pysleep {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::unique_ptr<float[], FreeSamples> zeros(size_t count) {
  if (count * sizeof(float) < kHugePage) {
    void* memory = std::calloc(count + 1, sizeof(float));
    if (!memory) throw std::bad_alloc();
    return {static_cast<float*>(memory), FreeSamples{}};
  }
  // Map one huge page too many, and give back what lies outside an aligned stretch.
  const size_t bytes = (count * sizeof(float) + kHugePage - 1) / kHugePage * kHugePage;
  void* mapping = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  char* aligned = static_cast<char*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(aligned + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(aligned, count * sizeof(float) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {reinterpret_cast<float*>(aligned), FreeSamples{bytes}};
}

}  // namespace

void FreeSamples::operator()(float* samples) const {
  if (mapped_bytes > 0) {
    munmap(samples, mapped_bytes);
  } else {
    std::free(samples);
  }
}

Epochs::Epochs(int64_t count, int64_t length)
    : count(count), length(length), samples(zeros(count * length)), valid(count) {}

}  // namespace pysleep
