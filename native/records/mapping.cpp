#include "records/mapping.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace feedline::records {

#ifdef __linux__

namespace {

constexpr int kMostMappings = 4096;  // Linux allows a process 65,530 by default.

std::atomic<int> mappings{0};
std::atomic<uint64_t> mapped_bytes{0};
std::atomic<bool> copies_refused{false};  // as a container's seccomp filter may do

}  // namespace

std::unique_ptr<Mapping> Mapping::Create(int fd, uint64_t size, uint64_t limit) {
  if (copies_refused) return nullptr;
  // The destructor takes these off again, whether or not the file gets mapped.
  std::unique_ptr<Mapping> mapping(new Mapping);
  mapping->size_ = size;
  const bool few = ++mappings <= kMostMappings, small = (mapped_bytes += size) <= limit;
  if (!few || !small) return nullptr;
  void* const data = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) return nullptr;
  mapping->data_ = static_cast<uint8_t*>(data);
  // Otherwise a page that has left the page cache would come back with all its neighbours.
  if (madvise(data, size, MADV_RANDOM) != 0) return nullptr;
  return mapping;
}

Mapping::~Mapping() {
  if (data_) munmap(data_, size_);
  --mappings;
  mapped_bytes -= size_;
}

bool Mapping::Copy(Span<const Piece> pieces, Span<uint8_t> out) const {
  if (copies_refused || pieces.size() > kMostPieces) return false;
  iovec from[kMostPieces], to{out.data(), 0};
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (!Holds(pieces[i]) || pieces[i].size > out.size() - to.iov_len) return false;
    from[i] = {data_ + pieces[i].offset, pieces[i].size};
    to.iov_len += pieces[i].size;
  }
  // The kernel pins the pages of the remote side, range by range. With the scattered side local,
  // this takes half the time of `process_vm_readv`.
  const ssize_t copied = process_vm_writev(getpid(), from, pieces.size(), &to, 1, 0);
  if (copied < 0 && errno != EFAULT && errno != ENOMEM) copies_refused = true;
  return copied == static_cast<ssize_t>(to.iov_len);
}

int64_t MajorFaults() {
  rusage usage;
  return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_majflt : 0;
}

#else

std::unique_ptr<Mapping> Mapping::Create(int, uint64_t, uint64_t) { return nullptr; }
Mapping::~Mapping() = default;
bool Mapping::Copy(Span<const Piece>, Span<uint8_t>) const { return false; }
int64_t MajorFaults() { return 0; }

#endif

}  // namespace feedline::records
