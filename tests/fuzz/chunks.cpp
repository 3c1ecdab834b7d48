// The native loops under HDF5 chunks and rows, against loops that take a byte at a time. Offsets
// come from a file's own list of chunks, so they may be anything.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "chunks/bricks.h"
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

void CheckBricks(Input& input) {
  constexpr int64_t kFirst = 2, kLines = 3, kLast = 4;
  static const Buffer file = [] {
    Buffer bytes(kFirst * kLines * kLast * kBrickSide * kBrickSide * 8);
    for (size_t n = 0; n < bytes.size(); ++n) bytes[n] = n * 7 + n / 256;
    return bytes;
  }();
  static const int fd = memfd_create("bricks", 0);
  static const bool written = write(fd, file.data(), file.size()) == int64_t(file.size());
  const int64_t item = 1 << input.Between(0, 3), brick = kLines * kBrickSide * kBrickSide * item;
  const int64_t whole[] = {kFirst * kBrickSide, kLines, kLast * kBrickSide};
  std::array<int64_t, 3> start, shape;
  for (size_t axis = 0; axis < 3; ++axis) {
    start[axis] = input.Between(0, whole[axis] - 1);
    shape[axis] = input.Between(1, whole[axis] - start[axis]);
  }
  const int64_t line = shape[2] * item;
  Buffer box(shape[0] * shape[1] * line);
  const Bricks bricks{fd, 0, kLast * brick, brick, static_cast<size_t>(item)};
  REQUIRE(written && ReadBricks(bricks, start, {box.data(), shape, shape[1] * line, line}) == 0);
  for (int64_t n = 0; n < shape[0] * shape[1] * shape[2]; ++n) {
    const int64_t x = start[0] + n / shape[2] / shape[1], y = start[1] + n / shape[2] % shape[1];
    const int64_t z = start[2] + n % shape[2];
    const int64_t at = (x / kBrickSide * kLast + z / kBrickSide) * brick +
                       ((y * kBrickSide + x % kBrickSide) * kBrickSide + z % kBrickSide) * item;
    REQUIRE(std::memcmp(&box[n * item], &file[at], item) == 0);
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
  Input again(data, size);
  CheckBricks(again);
  CheckFrames({data, size}, input);
  // No code of three bytes makes more than 264.
  REQUIRE(LzfSize({data, size}) <= 88 * static_cast<int64_t>(size));
  return 0;
}
