#include "image/taps.h"

#include <algorithm>

#include "image/curves.h"

namespace feedline::image {
namespace {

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

template <typename AnyCurve>
Run Weigh(const AnyCurve& curve, int64_t output, float* weights) {
  const double centre = curve.Centre(output);
  const Run run = curve.Cover(centre);
  double total = 0;
  for (int64_t tap = 0; tap < run.count; ++tap) total += curve.Weight(run.first + tap, centre);
  for (int64_t tap = 0; tap < run.count; ++tap) {
    weights[tap] = static_cast<float>(curve.Weight(run.first + tap, centre) / total);
  }
  return run;
}

}  // namespace

Taps::Taps(const Axis& axis, Filter filter, bool reversed) : first(axis.size), count(axis.size) {
  begin = axis.length;
  // `find(output, weights)` gives an output's pixels, and writes their weights.
  const auto fill = [&](auto find) {
    weights.resize(size() * stride);
    for (int64_t i = 0; i < axis.size; ++i) {
      const size_t place = reversed ? axis.size - 1 - i : i;
      const Run run = find(axis.offset + i, &weights[place * stride]);
      first[place] = static_cast<int32_t>(run.first);
      count[place] = static_cast<int32_t>(run.count);
      begin = std::min(begin, run.first);
      end = std::max(end, run.first + run.count);
    }
  };
  if (filter == Filter::kNearest) {
    fill([nearest = NearestPixels(axis)](int64_t, float*) mutable { return nearest.Next(); });
  } else if (filter == Filter::kBilinear) {
    fill([&](int64_t output, float* share) { return Bilinear(axis, output, share); });
  } else {
    WithCurve(axis, filter, [&](auto curve) {
      stride = curve.MostTaps();
      fill([&](int64_t output, float* shares) { return Weigh(curve, output, shares); });
    });
  }
  for (int32_t& pixel : first) pixel -= static_cast<int32_t>(begin);
  begin += axis.start;
  end += axis.start;
}

}  // namespace feedline::image
