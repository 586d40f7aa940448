#include "file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "text.hpp"

namespace pysleep {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(const std::filesystem::path& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) refuse("cannot be opened: ", std::generic_category().message(errno));
  struct stat status;
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    refuse("is a folder or a device, not a file");
  }
  size_ = status.st_size;
}

File::~File() { close(descriptor_); }

void File::read(int64_t offset, int64_t count, char* destination) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_, destination + done, count - done, offset + done);
    if (got == 0) refuse("the file shrank while it was read: it had ", size_, " bytes");
    if (got < 0 && errno != EINTR) refuse("cannot be read: ", std::generic_category().message(errno));
    if (got > 0) done += got;
  }
}

std::string File::read(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

}  // namespace pysleep
