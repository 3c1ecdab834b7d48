#include "chunks/frames.h"

#include <algorithm>

namespace feedline::chunks {
namespace {

// After a read past the end, it is no longer sound and gives only zeros.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  bool sound() const { return sound_; }
  bool finished() const { return sound_ && rest_.empty(); }

  Bytes Take(uint64_t count) {
    sound_ &= count <= rest_.size();
    if (!sound_) return {};
    const Bytes taken = rest_.subspan(0, count);
    rest_ = rest_.subspan(count, rest_.size() - count);
    return taken;
  }

  uint64_t Big(size_t width) {
    uint64_t value = 0;
    for (uint8_t byte : Take(width)) value = value << 8 | byte;
    return value;
  }

  uint64_t Little(size_t width) {
    uint64_t value = 0, shift = 0;
    for (uint64_t byte : Take(width)) value |= byte << 8 * shift++;
    return value;
  }

 private:
  Bytes rest_;
  bool sound_ = true;
};

// Follows every code, since some plugins decode LZ4 without checking bounds.
bool IsLz4Block(Bytes block, uint64_t size) {
  Cursor in(block);
  const auto length = [&](uint64_t count) {
    if (count == 15) {
      for (uint64_t more = 255; more == 255; count += more) more = in.Big(1);
    }
    return count;
  };
  for (uint64_t made = 0;;) {
    const uint64_t token = in.Big(1);
    made += in.Take(length(token >> 4)).size();
    if (in.finished()) return made == size;
    const uint64_t distance = in.Little(2);
    if (distance == 0 || distance > made) return false;
    made += length(token & 15) + 4;
  }
}

}  // namespace

bool IsZstdChunk(Bytes packed, uint64_t size) {
  Cursor in(packed);
  if (in.Little(4) != 0xfd2fb528) return false;
  const uint64_t flags = in.Big(1);
  const bool one_segment = flags & 0x20, checksum = flags & 4;
  constexpr size_t kDictionaryWidths[] = {0, 1, 2, 4};
  in.Take(!one_segment + kDictionaryWidths[flags & 3]);
  const size_t width = flags >> 6 ? 1 << (flags >> 6) : one_segment;
  if (width && in.Little(width) + (width == 2 ? 256 : 0) != size) return false;
  for (bool last = false; !last && in.sound();) {
    enum { kRaw, kRun, kCompressed, kReserved };
    const uint64_t header = in.Little(3), type = header >> 1 & 3;
    if (type == kReserved) return false;
    in.Take(type == kRun ? 1 : header >> 3);
    last = header & 1;
  }
  in.Take(checksum ? 4 : 0);
  return in.finished();
}

bool IsLz4Chunk(Bytes packed, uint64_t size) {
  Cursor in(packed);
  if (in.Big(8) != size) return false;
  const uint64_t block_size = in.Big(4);
  if (block_size == 0) return false;
  for (uint64_t left = size, part; left > 0; left -= part) {
    part = std::min(left, block_size);
    const Bytes block = in.Take(in.Big(4));
    // A block that did not shrink is stored as it is.
    if (block.size() != part && !IsLz4Block(block, part)) return false;
  }
  return in.sound();
}

bool IsBitshuffleChunk(Bytes packed, uint64_t size, uint64_t item_size, bool zstd) {
  Cursor in(packed);
  if (item_size == 0 || size % item_size != 0 || in.Big(8) != size) return false;
  uint64_t block_items = in.Big(4) / item_size;
  if (block_items == 0) block_items = std::max<uint64_t>(8192 / item_size / 8 * 8, 128);
  if (block_items % 8 != 0) return false;
  // Blocks hold items in eights, and the rest follow as they are.
  uint64_t left = size / item_size;
  for (uint64_t items; left >= 8; left -= items) {
    items = std::min(left / 8 * 8, block_items);
    if (!(zstd ? IsZstdChunk : IsLz4Block)(in.Take(in.Big(4)), items * item_size)) return false;
  }
  in.Take(left * item_size);
  return in.sound();
}

}  // namespace feedline::chunks
