#include "order/boxes.h"

#include <algorithm>
#include <cmath>

#include "order/permute.h"

namespace feedline::order {
namespace {

constexpr uint64_t kAttempts = 10;

struct Sides {
  double height, width;
};

// The sides of a box in an image of this area, from two numbers in [0, 1).
Sides Attempt(double image_area, const BoxRanges& ranges, double share, double shape) {
  const double area = image_area * (ranges.least + (ranges.most - ranges.least) * share);
  const double aspect = ranges.narrowest * std::pow(ranges.widest / ranges.narrowest, shape);
  return {std::rint(std::sqrt(area / aspect)), std::rint(std::sqrt(area * aspect))};
}

// A box of these sides anywhere in the image.
Box Placed(Sides sides, int64_t height, int64_t width, uint64_t key, uint64_t draw) {
  const auto high = static_cast<int64_t>(sides.height), wide = static_cast<int64_t>(sides.width);
  return {static_cast<int64_t>(Uniform(key, draw) * (height - high + 1)),
          static_cast<int64_t>(Uniform(key, draw + 1) * (width - wide + 1)), high, wide};
}

int64_t Within(int64_t side, double wanted) {
  return wanted < side ? static_cast<int64_t>(std::max(std::rint(wanted), 1.0)) : side;
}

}  // namespace

Box RandomWindow(uint64_t key, int64_t height, int64_t width, const BoxRanges& ranges,
                 uint64_t first_draw, uint64_t place_draw) {
  const double area = static_cast<double>(height) * width;
  for (uint64_t draw = first_draw; draw < first_draw + kAttempts; ++draw) {
    const Sides sides =
        Attempt(area, ranges, Uniform(Fold(key, draw), 0), Uniform(Fold(key, draw + kAttempts), 0));
    if (1 <= sides.height && sides.height <= height && 1 <= sides.width && sides.width <= width) {
      return Placed(sides, height, width, key, place_draw);
    }
  }
  const int64_t high = Within(height, width * (1 / ranges.narrowest));
  const int64_t wide = Within(width, height * ranges.widest);
  return {(height - high) / 2, (width - wide) / 2, high, wide};
}

Box ErasedBox(uint64_t key, int64_t height, int64_t width, int64_t count, const BoxRanges& ranges) {
  const double area = static_cast<double>(height) * width / count;
  for (uint64_t draw = 2; draw < 2 + 2 * kAttempts; draw += 2) {
    const Sides sides = Attempt(area, ranges, Uniform(key, draw), Uniform(key, draw + 1));
    if (sides.height < height && sides.width < width) return Placed(sides, height, width, key, 0);
  }
  return {-1, 0, 0, 0};
}

}  // namespace feedline::order
