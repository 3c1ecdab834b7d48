// A file that is opened, read and checked within one native call.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace feedline::chunks {

// A file's size, its inode, and the times in nanoseconds of the last changes to its bytes and to
// its inode. The times wrap around.
using Stamp = std::array<uint64_t, 4>;

class OpenFile {
 public:
  // If the file does not open, every read of the descriptor fails, and there is no stamp.
  explicit OpenFile(const char* path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  int descriptor() const { return descriptor_; }
  std::optional<Stamp> stamp() const;

 private:
  const int descriptor_;
};

}  // namespace feedline::chunks
