// Pillow's weights for 8-bit images along one axis, in its fixed point.
#pragma once

#include "image/plan.h"
#include "image/planes.h"

namespace feedline::image {

// A weight lies between -1/2 and 3/2, and so has 24 bits with its sign.
constexpr int kWeightBits = 22;
constexpr int32_t kHalfLevel = 1 << (kWeightBits - 1);

// Vector code makes this many outputs at a time, at most.
constexpr size_t kOutputBlock = 16;

// An object serves one image after another, so that its memory is used again.
class FixedTaps {
 public:
  // Returns false if the taps are these already.
  bool Build(const Axis& axis, Filter filter, bool reversed);

  // The weight that each output gives to its pixel `first + tap`. It is 0 from `count` on.
  // They may be read on to the end of a block of outputs.
  const int32_t* weights(size_t tap) const { return &weights_[tap * size]; }

  size_t size = 0;             // outputs
  size_t most = 0;             // the largest count
  int64_t begin = 0, end = 0;  // the source pixels that are read at all
  // Counted from `begin`. The last is repeated to fill a block of outputs.
  std::vector<int32_t> first;
  std::vector<int32_t> count;

 private:
  template <typename AnyCurve>
  void Cover(AnyCurve curve);
  template <typename AnyCurve>
  void Weigh(AnyCurve curve);

  Axis axis_{};
  Filter filter_{};
  bool reversed_ = false;
  std::vector<int32_t> weights_;
  std::vector<double> centres_, totals_, heights_;
};

}  // namespace feedline::image
