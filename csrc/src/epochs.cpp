// Memory for results. Page faults are a large part of a read, so big results ask for huge pages.
#include "epochs.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>

#include "arithmetic.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

using Samples = std::unique_ptr<float[], FreeSamples>;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

char* map_huge_pages(size_t bytes) {
  // Map one huge page too many, and give back what lies outside an aligned stretch.
  void* mapping = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  char* aligned = static_cast<char*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(aligned + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(aligned, bytes, MADV_HUGEPAGE);
#endif
  return aligned;
}

// Large results share one mapping, so that huge pages span them all. Each unmaps its own part.
std::vector<Samples> zeros(int64_t count, const std::vector<int64_t>& lengths) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const auto bytes_of = [&](int64_t length) { return round_up(count * length * sizeof(float) + 1, page); };
  size_t total = 0;
  for (const int64_t length : lengths) total += bytes_of(length);
  std::vector<Samples> arrays;
  arrays.reserve(lengths.size());
  char* next = total >= kHugePage ? map_huge_pages(total) : nullptr;
  for (const int64_t length : lengths) {
    if (next) {
      arrays.emplace_back(reinterpret_cast<float*>(next), FreeSamples{bytes_of(length)});
      next += bytes_of(length);
    } else if (!arrays.emplace_back(static_cast<float*>(std::calloc(count * length + 1, sizeof(float))))) {
      throw std::bad_alloc();
    }
  }
  return arrays;
}

}  // namespace

void FreeSamples::operator()(float* samples) const {
  if (mapped_bytes > 0) {
    munmap(samples, mapped_bytes);
  } else {
    std::free(samples);
  }
}

std::vector<Epochs> make_epochs(int64_t count, const std::vector<int64_t>& lengths) {
  Wide total = 0;
  for (const int64_t length : lengths) total += Wide{count} * length;
  if (total > kMaxSamples) {
    refuse(static_cast<double>(total), " samples are over the limit of ", kMaxSamples, " for one call");
  }
  std::vector<Samples> arrays = zeros(count, lengths);
  std::vector<Epochs> results;
  for (size_t i = 0; i < lengths.size(); ++i) {
    results.push_back({count, lengths[i], std::move(arrays[i]), std::vector<uint8_t>(count)});
  }
  return results;
}

Epochs make_epochs(int64_t count, int64_t length) { return std::move(make_epochs(count, std::vector{length}).front()); }

}  // namespace pysleep
