#include "chunks/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace feedline::chunks {
namespace {

uint64_t Nanoseconds(timespec time) {
  return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
}

}  // namespace

// Without O_NONBLOCK, a pipe that has taken the file's place would wait for a writer.
OpenFile::OpenFile(const char* path) : descriptor_(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<Stamp> OpenFile::stamp() const {
  struct stat now;
  if (fstat(descriptor_, &now) != 0) return std::nullopt;
#ifdef __APPLE__
  const timespec modified = now.st_mtimespec, changed = now.st_ctimespec;
#else
  const timespec modified = now.st_mtim, changed = now.st_ctim;
#endif
  return Stamp{static_cast<uint64_t>(now.st_size), now.st_ino, Nanoseconds(modified),
               Nanoseconds(changed)};
}

}  // namespace feedline::chunks
