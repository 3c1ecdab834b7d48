#pragma once

#include <stdexcept>
#include <type_traits>

#include "common/span.h"

namespace feedline::nufft {

// A stack of images, or with `maps` one image that each coil sees through its map.
template <typename Real>
struct Images {
  Span<Real> pixels;
  Span<const std::remove_const_t<Real>> maps;
  size_t coils;

  // Throws unless each image and map has `count` pixels.
  void Check(size_t count) const {
    const size_t reals = 2 * count, stack = maps.empty() ? pixels.size() : maps.size();
    if (stack % reals != 0 || stack / reals != coils || (!maps.empty() && pixels.size() != reals)) {
      throw std::invalid_argument("the images do not fit the plan");
    }
  }
};

}  // namespace feedline::nufft
