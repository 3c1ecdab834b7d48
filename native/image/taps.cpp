#include "image/taps.h"

#include <algorithm>
#include <cmath>

namespace feedline::image {
namespace {

struct Run {
  int64_t first, count;
};

// Pillow adds up its steps, and the rounding of that sum decides ties.
class NearestPixels {
 public:
  explicit NearestPixels(const Axis& axis)
      : last_(axis.length - 1), step_(static_cast<double>(axis.length) / axis.resized) {
    const int64_t summed = std::min<int64_t>(axis.offset, 1 << 16);
    position_ = step_ * (0.5 + (axis.offset - summed));
    for (int64_t i = 0; i < summed; ++i) position_ += step_;
  }

  Run Next() {
    const int64_t pixel = std::min(static_cast<int64_t>(position_), last_);
    position_ += step_;
    return {pixel, 1};
  }

 private:
  int64_t last_;
  double step_, position_;
};

// TensorFlow's arithmetic, in its order and its precision.
Run Bilinear(const Axis& axis, int64_t output, float* share) {
  const float scale = static_cast<float>(axis.length) / static_cast<float>(axis.resized);
  const float position = (static_cast<float>(output) + 0.5f) * scale - 0.5f;
  const auto first = static_cast<int64_t>(position);
  if (position <= 0) return {0, 1};
  if (first >= axis.length - 1) return {axis.length - 1, 1};
  *share = position - static_cast<float>(first);
  return {first, *share > 0 ? 2 : 1};
}

double Sinc(double x) { return x == 0 ? 1 : std::sin(x * M_PI) / (x * M_PI); }

int Reach(Filter filter) {
  return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1;
}

double Curve(Filter filter, double offset) {
  const double x = std::abs(offset);
  if (filter == Filter::kAntialias) return std::max(0.0, 1 - x);
  if (filter == Filter::kLanczos) return -3 <= offset && offset < 3 ? Sinc(x) * Sinc(x / 3) : 0;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// A curve that widens with the reduction, as in Pillow.
Run Weigh(const Axis& axis, Filter filter, int64_t output, float* weights, int32_t* fixed_weights) {
  if (axis.length == axis.resized) filter = Filter::kAntialias;
  const double scale = static_cast<double>(axis.length) / axis.resized;
  const double widening = std::max(scale, 1.0), centre = (output + 0.5) * scale;
  const double radius = Reach(filter) * widening;
  const auto weight = [&, slope = 1 / widening](int64_t pixel) {
    return Curve(filter, (pixel - centre + 0.5) * slope);
  };
  int64_t first = std::max<int64_t>(static_cast<int64_t>(centre - radius + 0.5), 0);
  int64_t end = std::min(static_cast<int64_t>(centre + radius + 0.5), axis.length);
  // A pixel of no weight must not be read: it could be NaN.
  while (filter == Filter::kAntialias && end - first > 1 && weight(first) == 0) ++first;
  while (filter == Filter::kAntialias && end - first > 1 && weight(end - 1) == 0) --end;
  double total = 0;
  for (int64_t pixel = first; pixel < end; ++pixel) total += weight(pixel);
  for (int64_t pixel = first; pixel < end; ++pixel) {
    const double share = weight(pixel) / total;
    weights[pixel - first] = static_cast<float>(share);
    fixed_weights[pixel - first] =
        static_cast<int32_t>(std::copysign(0.5, share) + share * (1 << kWeightBits));
  }
  return {first, end - first};
}

}  // namespace

Taps::Taps(const Axis& axis, Filter filter, bool reversed) : first(axis.size), count(axis.size) {
  if (IsPillows(filter)) {
    stride = 2 * Reach(filter) * ((axis.length + axis.resized - 1) / axis.resized) + 1;
    fixed_weights.resize(size() * stride);
  }
  weights.resize(size() * stride);
  NearestPixels nearest(axis);
  begin = axis.length;
  for (int64_t i = 0; i < axis.size; ++i) {
    const size_t place = reversed ? axis.size - 1 - i : i, at = place * stride;
    const int64_t output = axis.offset + i;
    const Run run = filter == Filter::kNearest ? nearest.Next()
                    : filter == Filter::kBilinear
                        ? Bilinear(axis, output, &weights[at])
                        : Weigh(axis, filter, output, &weights[at], &fixed_weights[at]);
    first[place] = static_cast<int32_t>(run.first);
    count[place] = static_cast<int32_t>(run.count);
    begin = std::min(begin, run.first);
    end = std::max(end, run.first + run.count);
  }
  for (int32_t& pixel : first) pixel -= static_cast<int32_t>(begin);
  begin += axis.start;
  end += axis.start;
}

}  // namespace feedline::image
