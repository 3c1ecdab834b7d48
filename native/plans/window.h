// Choosing the pixels that are kept of one image: the resize, crop and mirror of its plan.
#pragma once

#include <array>
#include <optional>

#include "image/plan.h"
#include "order/boxes.h"

namespace feedline::plans {

using Size = std::array<int64_t, 2>;  // height, width

enum class Crop { kNone, kCentre, kCentreToEven, kRandom, kRandomResized };

// What is the same for all images.
struct Recipe {
  Crop crop;
  Size crop_size, border;   // the border is the padding of a random crop
  order::BoxRanges ranges;  // of a random resized crop
  bool mirror;
  std::optional<Size> canvas;  // by default the window's size
};

struct Window {
  image::Plan plan;
  Size size;   // with the part of the border that it takes in
  Size place;  // of the plan's pixels within it, which may lie outside
};

// `resized` is what the whole image becomes before any crop but a random resized one.
Window ChooseWindow(const Recipe& recipe, uint64_t key, Size stored, Size resized);

}  // namespace feedline::plans
