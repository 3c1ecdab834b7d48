// Files mapped into memory, which only the kernel reads.
//
// To touch a page that a file has lost, or that its disk cannot give, raises SIGBUS. When a system
// call touches it, the call fails instead. So the bytes are copied by `process_vm_writev` from this
// process to itself, many pieces in a call, and no signal handler is needed.
#pragma once

#include <cstdint>
#include <memory>

#include "common/span.h"

namespace feedline::records {

class Mapping {
 public:
  struct Piece {
    uint64_t offset, size;
  };
  static constexpr size_t kMostPieces = 32;

  // Gives null if the system refuses, or if the process would have more than `limit` bytes mapped.
  static std::unique_ptr<Mapping> Create(int fd, uint64_t size, uint64_t limit);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  // Lays at most kMostPieces end to end in `out`. False if any cannot be read: a plain read then
  // says why. Bytes that a file has lost from its last page come as zeros.
  bool Copy(Span<const Piece> pieces, Span<uint8_t> out) const;

  // Starts to bring a piece into the processor's cache. This never faults.
  void Prefetch(Piece piece) const {
    if (!Holds(piece)) return;
    for (uint64_t at = piece.offset & ~uint64_t{63}; at < piece.offset + piece.size; at += 64) {
      __builtin_prefetch(data_ + at, 0, 2);
    }
  }

 private:
  Mapping() = default;
  bool Holds(Piece piece) const {
    return piece.offset <= size_ && piece.size <= size_ - piece.offset;
  }

  uint8_t* data_ = nullptr;
  uint64_t size_ = 0;
};

// How often the calling thread has waited for storage to give it a page.
int64_t MajorFaults();

}  // namespace feedline::records
