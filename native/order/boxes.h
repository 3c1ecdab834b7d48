// Random boxes in an image. Users' results depend on which draw makes each choice.
#pragma once

#include <cstdint>

namespace feedline::order {

// What a box is drawn from: its share of the image, and its width over its height.
struct BoxRanges {
  double least, most, narrowest, widest;
};

struct Box {
  int64_t top, left, height, width;
};

// The window of a random resized crop. If none of ten attempts fits, it is the largest central one.
// The attempts take the draws from `first_draw` on, and the corner the two from `place_draw` on.
Box RandomWindow(uint64_t key, int64_t height, int64_t width, const BoxRanges& ranges,
                 uint64_t first_draw, uint64_t place_draw);

// One of `count` boxes that share the area to be erased. Its top is -1 if no attempt fits.
Box ErasedBox(uint64_t key, int64_t height, int64_t width, int64_t count, const BoxRanges& ranges);

}  // namespace feedline::order
