#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace pysleep {

// Copies with pread instead of mapping, so a file that shrinks is an error and not a SIGBUS. Threads may share one.
class File {
 public:
  explicit File(const std::filesystem::path& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int64_t size() const { return size_; }  // when it was opened
  void read(int64_t offset, int64_t count, char* destination) const;
  std::string read(int64_t offset, int64_t count) const;

 private:
  int descriptor_;
  int64_t size_;
};

}  // namespace pysleep
