#pragma once

#include "aligned.hpp"
#include "layout.hpp"
#include "range.hpp"

namespace pysleep {

// Read at once: enough to pay for the call, and little enough to stay in the L2 cache.
inline constexpr int64_t kPieceBytes = 256 << 10;

// Reads some of the signals of a few records at a time. It skips the others only where that is worth a system call.
class RecordReader {
 public:
  RecordReader(const File& file, const Layout& layout, std::vector<Slot> wanted);

  int64_t stride() const { return stride_; }  // bytes from one record to the next, in memory
  int64_t at_once() const { return std::max<int64_t>(kPieceBytes / stride_, 1); }
  void read(Range records);
  const char* find(Slot slot) const;  // in the first record that was read

 private:
  const File& file_;
  const Layout& layout_;
  std::vector<Range> spans_;  // the bytes of a record that are read
  int64_t stride_ = 0;
  std::vector<char, CacheLineAllocator<char>> bytes_;
};

}  // namespace pysleep
