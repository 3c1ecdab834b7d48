// Pillow's filters: curves that widen with the reduction. The arithmetic is in Pillow's order.
#pragma once

#include <algorithm>
#include <cmath>

#include "image/dispatch.h"
#include "image/plan.h"

namespace feedline::image {

inline bool IsPillows(Filter filter) { return filter >= Filter::kAntialias; }

// Some pixels along an axis.
struct Run {
  int64_t first, count;
};

template <Filter kFilter>
class Curve {
 public:
  explicit Curve(const Axis& axis)
      : length_(axis.length),
        scale_(static_cast<double>(axis.length) / axis.resized),
        radius_(kReach * std::max(scale_, 1.0)),
        slope_(1 / std::max(scale_, 1.0)) {}

  size_t MostTaps() const { return 2 * static_cast<size_t>(std::ceil(radius_)) + 1; }

  FEEDLINE_INLINE double Centre(int64_t output) const { return (output + 0.5) * scale_; }

  // The pixels that count toward the output with this centre.
  FEEDLINE_INLINE Run Cover(double centre) const {
    int64_t first = std::max<int64_t>(static_cast<int64_t>(centre - radius_ + 0.5), 0);
    int64_t end = std::min(static_cast<int64_t>(centre + radius_ + 0.5), length_);
    if constexpr (kFilter == Filter::kAntialias) {
      // A pixel of no weight must not be read: it could be NaN.
      while (end - first > 1 && Weight(first, centre) == 0) ++first;
      while (end - first > 1 && Weight(end - 1, centre) == 0) --end;
    }
    return {first, end - first};
  }

  // An output's weights are yet to be divided by their sum.
  FEEDLINE_INLINE double Weight(double pixel, double centre) const {
    const double offset = (pixel - centre + 0.5) * slope_, x = std::abs(offset);
    if constexpr (kFilter == Filter::kAntialias) {
      return x < 1 ? 1 - x : 0;
    } else if constexpr (kFilter == Filter::kBicubic) {
      return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
    } else {
      return -3 <= offset && offset < 3 ? Sinc(x) * Sinc(x / 3) : 0;
    }
  }

 private:
  static constexpr int kReach = kFilter == Filter::kLanczos   ? 3
                                : kFilter == Filter::kBicubic ? 2
                                                              : 1;

  static double Sinc(double x) { return x == 0 ? 1 : std::sin(x * M_PI) / (x * M_PI); }

  int64_t length_;
  double scale_, radius_, slope_;
};

// Calls `body` with the curve of one of Pillow's filters.
template <typename Body>
void WithCurve(const Axis& axis, Filter filter, Body body) {
  // Pillow leaves an axis alone that keeps its length, and so does the triangle.
  if (filter == Filter::kAntialias || axis.length == axis.resized) {
    return body(Curve<Filter::kAntialias>(axis));
  }
  if (filter == Filter::kBicubic) return body(Curve<Filter::kBicubic>(axis));
  body(Curve<Filter::kLanczos>(axis));
}

}  // namespace feedline::image
