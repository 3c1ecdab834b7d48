#include "chunks/bricks.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "chunks/rows.h"

namespace feedline::chunks {
namespace {

// So much is read before it is copied, and should still be in the processor's cache by then.
constexpr int64_t kScratchBytes = 384 << 10;
// The box's memory is seldom cached, so its lines are fetched this far ahead of their turn.
constexpr int64_t kLinesAhead = 8;

// Joins a line from its pieces, which lie `step` apart. It begins `skip` bytes into the first.
template <int64_t kPiece>
inline void JoinLine(const uint8_t* source, int64_t step, int64_t skip, uint8_t* line,
                     int64_t size) {
  const int64_t head = kPiece - skip;
  if (size < head + kPiece) {
    std::memcpy(line, source + skip, std::min(head, size));
    if (size > head) std::memcpy(line + head, source + step, size - head);
    return;
  }
  // Copies of a fixed size are much faster. What those of the two ends copy too much is then
  // overwritten by the whole pieces between them.
  const int64_t whole = (size - head) / kPiece, tail = (size - head) % kPiece;
  if (tail) std::memcpy(line + size - kPiece, source + (whole + 1) * step + tail - kPiece, kPiece);
  std::memcpy(line, source + skip, kPiece);
  for (int64_t n = 0; n < whole; ++n) {
    std::memcpy(line + head + n * kPiece, source + (n + 1) * step, kPiece);
  }
}

template <int64_t kItem>
int Read(const Bricks& bricks, std::array<int64_t, 3> start, const BoxView& out) {
  constexpr int64_t kPiece = kBrickSide * kItem, kSquare = kBrickSide * kPiece;
  const auto [planes, lines, items] = out.shape;
  const int64_t skip = start[2] % kBrickSide, count = (skip + items - 1) / kBrickSide + 1;
  const int64_t most_lines = std::clamp<int64_t>(kScratchBytes / (count * kSquare), 1, lines);
  const std::unique_ptr<uint8_t[]> scratch(new uint8_t[most_lines * count * kSquare]);
  std::vector<int64_t> offsets(count);
  for (int64_t plane = 0, taken; plane < planes; plane += taken) {
    const int64_t within = (start[0] + plane) % kBrickSide;
    taken = std::min(kBrickSide - within, planes - plane);
    const int64_t first = bricks.offset + (start[0] + plane) / kBrickSide * bricks.first_step +
                          start[2] / kBrickSide * bricks.last_step;
    for (int64_t line = 0; line < lines; line += most_lines) {
      const int64_t some = std::min(most_lines, lines - line), step = some * kSquare;
      for (int64_t n = 0; n < count; ++n) {
        offsets[n] = first + n * bricks.last_step + (start[1] + line) * kSquare;
      }
      const Span<uint8_t> rows(scratch.get(), count * step);
      if (const int status = ReadRows(bricks.descriptor, {offsets.data(), offsets.size()}, rows)) {
        return status;
      }
      for (int64_t x = 0; x < taken; ++x) {
        uint8_t* target = out.data + (plane + x) * out.first_step + line * out.middle_step;
        for (int64_t y = 0; y < some; ++y) {
          const uint8_t* coming = target + std::min(y + kLinesAhead, some - 1) * out.middle_step;
          for (int64_t at = 0; at < items * kItem; at += 64) __builtin_prefetch(coming + at, 1);
          JoinLine<kPiece>(scratch.get() + y * kSquare + (within + x) * kPiece, step, skip * kItem,
                           target + y * out.middle_step, items * kItem);
        }
      }
    }
  }
  return 0;
}

}  // namespace

int ReadBricks(const Bricks& bricks, std::array<int64_t, 3> start, const BoxView& out) {
  if (*std::min_element(out.shape.begin(), out.shape.end()) == 0) return 0;
  switch (bricks.item_size) {
    case 1:
      return Read<1>(bricks, start, out);
    case 2:
      return Read<2>(bricks, start, out);
    case 4:
      return Read<4>(bricks, start, out);
    default:
      return Read<8>(bricks, start, out);
  }
}

}  // namespace feedline::chunks
