// Which source pixels make each output pixel along one axis, and with what weights.
#pragma once

#include "image/plan.h"

namespace feedline::image {

struct Taps {
  Taps(const Axis& axis, Filter filter, bool reversed);

  size_t size() const { return first.size(); }

  int64_t begin = 0, end = 0;  // the source pixels that are read at all
  std::vector<int32_t> first;  // counted from `begin`
  std::vector<int32_t> count;
  // With Pillow's filters: `stride` weights for each output. Otherwise the second pixel's share.
  size_t stride = 1;
  std::vector<float> weights;
};

}  // namespace feedline::image
