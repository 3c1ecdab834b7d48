// From the stored bytes of an HDF5 chunk to its values.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "common/libdeflate.h"
#include "common/span.h"

namespace feedline::chunks {

// HDF5's numbers for its filters.
enum Filter { kDeflate = 1, kShuffle = 2, kFletcher32 = 3 };

// How the chunks of one dataset are stored.
struct Encoding {
  size_t item_size;
  // In the order in which the writer applied them.
  std::vector<int> filters;
  // The offset and width of each number within an item whose bytes must be reversed.
  std::vector<std::pair<size_t, size_t>> swaps;
  // Without it, no deflated chunk is sound.
  const Libdeflate* library;
};

// A chunk in its file's list. The mask has a bit set for each filter that was left out.
struct Entry {
  int64_t number, offset, size, mask;
};

// Where entries point: into a file, or without a descriptor, into memory.
struct Stored {
  std::optional<int> descriptor;
  Bytes memory;
};

// HDF5's form of Fletcher's checksum.
uint32_t Fletcher32(Bytes data);

// Reads and decodes chunks of `size` bytes, for one thread.
class ChunkDecoder {
 public:
  ChunkDecoder(const Encoding& encoding, size_t size, Stored stored);

  // The chunk's values, in `out` unless that is empty, and else valid until the next call. Gives
  // nothing unless the chunk is perfectly sound.
  std::optional<Bytes> Decode(const Entry& entry, Span<uint8_t> out);

 private:
  Span<uint8_t> Scratch(size_t which, size_t size);
  bool Fetch(int64_t offset, Span<uint8_t> out) const;
  bool Inflate(Span<uint8_t> packed, Span<uint8_t> out);

  const Encoding& encoding_;
  const size_t size_, most_stored_;
  const Stored stored_;
  std::optional<Inflater> inflater_;
  // A filter reads from one and writes to the other.
  std::unique_ptr<uint8_t[]> scratch_[2];
};

}  // namespace feedline::chunks
