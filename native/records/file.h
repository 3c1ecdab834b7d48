// Files that are read by position.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "common/span.h"
#include "records/mapping.h"

namespace feedline::records {

// Part of an open file, or bytes in memory, that someone else owns.
struct Extent {
  int fd = -1;
  uint64_t base = 0;
  uint64_t size = 0;
  const uint8_t* memory = nullptr;

  // Fills `out`. Returns 0 or an errno, which is ENODATA if the file ends first.
  int Read(uint64_t offset, Span<uint8_t> out) const;
  // Asks the system to start fetching these bytes.
  void Advise(uint64_t offset, uint64_t count) const;
};

// Owns a duplicate of a descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int fd() const { return fd_; }

 private:
  int fd_;
};

// What tells one state of a file from the next. Times are in nanoseconds.
struct Stamp {
  int64_t size = 0;
  int64_t modified = 0;
  int64_t changed = -1;  // negative: not compared
};

// Where a shard's plain bytes are. Safe to share between threads and across a fork.
class File {
 public:
  // With `keep`, it stays open after its first use, while the process has descriptors to spare.
  File(std::string path, Stamp stamp, bool keep);
  File(std::shared_ptr<Descriptor> descriptor, uint64_t base, int64_t size);
  ~File();

 private:
  friend class OpenFile;

  const std::string path_;
  const Stamp stamp_;
  const std::shared_ptr<Descriptor> descriptor_;
  const uint64_t base_ = 0;
  std::atomic<int> kept_{-1};
  // It is kept while fewer files than this are. Remembered, since to ask is a system call.
  std::atomic<uint64_t> quota_{0};
  std::atomic<const Mapping*> mapping_{nullptr};  // owned
};

// One thread's use of a File.
class OpenFile {
 public:
  explicit OpenFile(File& file);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int error() const { return error_; }  // the errno from opening it, or 0
  const Extent& extent() const { return extent_; }
  // 0 if it is as its stamp says. Else ENODATA, or the errno from looking.
  int Check() const;
  // The file's mapping, which is made if the file is kept open and `limit` allows. Else null.
  const Mapping* Mapped(uint64_t limit) const;

 private:
  void Keep();

  File& file_;
  Extent extent_;
  int error_ = 0;
  bool owned_ = false;
};

}  // namespace feedline::records
