// The native loops under HDF5 chunks and rows, against loops that take a byte at a time. Offsets
// come from a file's own list of chunks, so they may be anything.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "chunks/frames.h"
#include "chunks/rows.h"
#include "fuzz/input.h"

using namespace feedline;
using namespace feedline::chunks;

namespace {

void CheckUnshuffle(Bytes bytes, Input& input) {
  const size_t item_size = input.Between(1, 17), items = bytes.size() / item_size;
  const Buffer shuffled(bytes.begin(), bytes.begin() + items * item_size);
  Buffer plain(shuffled.size());
  Unshuffle(Readable(shuffled), item_size, Writable(plain));
  for (size_t i = 0; i < shuffled.size(); ++i) {
    REQUIRE(shuffled[i] == plain[i % items * item_size + i / items]);
  }
}

void CheckRows(Bytes file, Input& input) {
  static const int fd = memfd_create("rows", 0);
  const int64_t size = file.size(), row = input.Between(1, 64);
  REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, file.data(), size, 0) == size);
  std::vector<int64_t> offsets(input.Between(0, 8));
  uint64_t next = 0;
  bool inside = true;
  for (int64_t& offset : offsets) {
    const int64_t kind = input.Between(0, 7);
    if (kind == 7) next = (input.Flag() ? INT64_MAX : 0) - input.Between(0, 2 * row);
    offset = kind < 3 ? input.Between(0, size) : next;
    next = static_cast<uint64_t>(offset) + row;
    inside &= 0 <= offset && offset <= size - row;
  }
  Buffer rows(offsets.size() * row);
  REQUIRE((ReadRows(fd, Readable(offsets), Writable(rows)) == 0) == inside);
  for (size_t i = 0; inside && i < offsets.size(); ++i) {
    REQUIRE(std::memcmp(&rows[i * row], &file[offsets[i]], row) == 0);
  }
}

// Sizes are taken from the headers, so that the walks get past them.
void CheckFrames(Bytes packed, Input& input) {
  uint64_t size = 0;
  for (size_t at = 0; at < 8 && at < packed.size(); ++at) size = size << 8 | packed[at];
  // No byte of LZ4 makes more than 255.
  if (IsLz4Chunk(packed, size)) REQUIRE(size <= 255 * packed.size());
  const uint64_t item_size = input.Between(0, 9);
  if (IsBitshuffleChunk(packed, size, item_size, false)) REQUIRE(size <= 255 * packed.size());
  IsBitshuffleChunk(packed, size, item_size, true);
  size = packed.size() > 5 ? packed[5] : 0;
  if (IsZstdChunk(packed, size)) REQUIRE(!IsZstdChunk(packed.subspan(0, packed.size() - 1), size));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  CheckUnshuffle(input.bytes(), input);
  CheckRows(input.bytes(), input);
  CheckFrames({data, size}, input);
  // No code of three bytes makes more than 264.
  REQUIRE(LzfSize({data, size}) <= 88 * static_cast<int64_t>(size));
  return 0;
}
