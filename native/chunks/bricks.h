// Boxes of a 3-D array that a file holds in bricks. A brick is kBrickSide items wide on the first
// and the last axis, and spans the middle one. Its items lie in the order middle, first, last.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace feedline::chunks {

constexpr int64_t kBrickSide = 16;

struct Bricks {
  int descriptor;
  int64_t offset;
  // The bytes from one brick to the next, along the first and along the last axis.
  int64_t first_step, last_step;
  // 1, 2, 4 or 8.
  size_t item_size;
};

// Memory for a box. Its items are neighbours along the last axis.
struct BoxView {
  uint8_t* data;
  std::array<int64_t, 3> shape;
  ptrdiff_t first_step, middle_step;
};

// Fills `out` with the box that begins at `start`. Returns what ReadRows does.
int ReadBricks(const Bricks& bricks, std::array<int64_t, 3> start, const BoxView& out);

}  // namespace feedline::chunks
