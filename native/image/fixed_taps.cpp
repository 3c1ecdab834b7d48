#include "image/fixed_taps.h"

#include <cstring>

#include "image/curves.h"

namespace feedline::image {

template <typename AnyCurve>
void FixedTaps::Cover(AnyCurve curve) {
  first.resize(RoundUp(size, kOutputBlock));
  count.resize(size);
  centres_.resize(size);
  int64_t lowest = axis_.length, highest = 0, longest = 0;
  for (int64_t i = 0, outputs = size; i < outputs; ++i) {
    const double centre = curve.Centre(axis_.offset + (reversed_ ? outputs - 1 - i : i));
    const Run run = curve.Cover(centre);
    centres_[i] = centre;
    first[i] = static_cast<int32_t>(run.first);
    count[i] = static_cast<int32_t>(run.count);
    lowest = std::min(lowest, run.first);
    highest = std::max(highest, run.first + run.count);
    longest = std::max(longest, run.count);
  }
  std::fill(first.begin() + size, first.end(), first[size - 1]);
  begin = lowest;
  end = highest;
  most = longest;
}

// The inner loops run along the outputs, so that they become vector code.
template <typename AnyCurve>
void FixedTaps::Weigh(AnyCurve curve) {
  totals_.assign(size, 0);
  heights_.resize(most * size);
  weights_.resize(most * size + kOutputBlock);
  WidelyVectorized([this, curve, outputs = size,
                    taps = static_cast<int32_t>(most)]() FEEDLINE_INLINE {
    const int32_t *firsts = first.data(), *counts = count.data();
    const double* centres = centres_.data();
    double* totals = totals_.data();
    for (int32_t tap = 0; tap < taps; ++tap) {
      double* heights = &heights_[tap * outputs];
      for (size_t i = 0; i < outputs; ++i) {
        const double height = curve.Weight(static_cast<double>(firsts[i]) + tap, centres[i]);
        totals[i] += heights[i] = tap < counts[i] ? height : 0;
      }
    }
    for (int32_t tap = 0; tap < taps; ++tap) {
      const double* heights = &heights_[tap * outputs];
      int32_t* weights = &weights_[tap * outputs];
      for (size_t i = 0; i < outputs; ++i) {
        const double share = heights[i] / totals[i];
        weights[i] = static_cast<int32_t>(std::copysign(0.5, share) + share * (1 << kWeightBits));
      }
    }
  });
}

bool FixedTaps::Build(const Axis& axis, Filter filter, bool reversed) {
  if (std::memcmp(&axis, &axis_, sizeof axis) == 0 && filter == filter_ && reversed == reversed_) {
    return false;
  }
  axis_ = axis;
  filter_ = filter;
  reversed_ = reversed;
  size = axis.size;
  WithCurve(axis, filter, [&](auto curve) {
    Cover(curve);
    Weigh(curve);
  });
  const auto skipped = static_cast<int32_t>(begin);
  for (int32_t& pixel : first) pixel -= skipped;
  begin += axis.start;
  end += axis.start;
  return true;
}

}  // namespace feedline::image
