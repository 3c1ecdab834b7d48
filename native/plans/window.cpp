#include "plans/window.h"

#include <algorithm>

#include "order/permute.h"

namespace feedline::plans {
namespace {

// Each choice has draws of its own, so that turning one on leaves the others as they were. Those
// from 100 on belong to feedline/image/_geometry.py.
constexpr uint64_t kMirrorDraw = 0, kPlaceDraw = 1, kWindowDraw = 3;

int64_t Offset(Crop crop, int64_t spare, uint64_t key, size_t axis) {
  if (crop == Crop::kRandom) {
    return static_cast<int64_t>(order::Uniform(key, kPlaceDraw + axis) * (spare + 1));
  }
  return spare / 2 + (crop == Crop::kCentreToEven && spare % 4 == 3);
}

}  // namespace

Window ChooseWindow(const Recipe& recipe, uint64_t key, Size stored, Size resized) {
  Size start{0, 0}, length = stored;
  if (recipe.crop == Crop::kRandomResized) {
    const order::Box box =
        order::RandomWindow(key, stored[0], stored[1], recipe.ranges, kWindowDraw, kPlaceDraw);
    start = {box.top, box.left}, length = {box.height, box.width}, resized = recipe.crop_size;
  }
  Window window{};
  image::Plan& plan = window.plan;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t side = resized[axis], border = recipe.border[axis];
    int64_t corner = 0, size = side;
    if (recipe.crop != Crop::kNone) {
      size = std::min(side + 2 * border, recipe.crop_size[axis]);
      corner = Offset(recipe.crop, side + 2 * border - size, key, axis) - border;
    }
    // A window that misses the image keeps one pixel, whose place is outside the window.
    const int64_t offset = std::max<int64_t>(std::min(corner, side - 1), 0);
    const int64_t kept = std::max<int64_t>(std::min(corner + size, side) - offset, 1);
    (axis == 0 ? plan.y : plan.x) = {start[axis], length[axis], side, offset, kept};
    window.size[axis] = size, window.place[axis] = offset - corner;
  }
  plan.mirror = recipe.mirror && order::Uniform(key, kMirrorDraw) < 0.5;
  if (plan.mirror) window.place[1] = window.size[1] - window.place[1] - plan.x.size;
  const Size canvas = recipe.canvas.value_or(window.size);
  plan.canvas_height = canvas[0], plan.canvas_width = canvas[1];
  plan.shrink = plan.orientation = 1;
  return window;
}

}  // namespace feedline::plans
