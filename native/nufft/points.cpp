#include "nufft/points.h"

#include <cmath>
#include <memory>
#include <numeric>
#include <stdexcept>

namespace feedline::nufft {
namespace {

// Turns angles into positions on one axis.
template <typename Real>
class Locator {
 public:
  explicit Locator(const AxisSpec& axis) : cells_(axis.cells), middle_((axis.width - 1) / 2.0) {
    constexpr double kHigh = 0.15915494309189535, kLow = -9.839338337591243e-18;  // 1 / (2 pi)
    scale_ = cells_ * kHigh;
    scale_error_ = std::fma(cells_, kHigh, -scale_) + cells_ * kLow;
  }

  // The first cell that a point reaches, and the argument of the kernel's polynomials.
  void Locate(double angle, uint32_t& cell, Real& offset) const {
    if (!(std::abs(angle) < 1e4)) {
      if (!std::isfinite(angle)) throw std::invalid_argument("a coordinate is not finite");
      angle = std::atan2(std::sin(angle), std::cos(angle));
    }
    // A point on a grid line may round either way: both ends of the polynomials are sound.
    constexpr double kRounder = 0x1.8p52;
    const double position = angle * scale_, first = position - middle_ + kRounder - kRounder;
    double distance = first - position;
    if constexpr (sizeof(Real) == 8) {
      // On a long axis the product's rounding would be the largest error of all.
      distance = std::fma(-angle, scale_, first) - angle * scale_error_;
    }
    offset = 2 * (distance + middle_);
    int64_t index = static_cast<int64_t>(first);
    index += index < 0 ? cells_ : 0;
    cell = index >= 0 && index < cells_ ? index : (index % cells_ + cells_) % cells_;
  }

 private:
  int64_t cells_;
  double middle_, scale_, scale_error_;
};

template <typename T>
std::unique_ptr<T[]> Uninitialised(size_t count) {
  return std::unique_ptr<T[]>(new T[count]);
}

}  // namespace

template <typename Real>
Points<Real>::Points(Span<const double> om, Span<const AxisSpec> axes)
    : count(om.size() / axes.size()) {
  if (count > UINT32_MAX - kLookAhead) throw std::invalid_argument("too many points");
  const size_t ndim = axes.size(), missing = 3 - ndim;

  // A stable counting sort for each axis, from the least significant.
  struct Place {
    uint32_t cell;
    Real offset;
  };
  const auto places = Uninitialised<Place>(count * ndim);
  std::vector<uint32_t> spare;
  for (const AxisName name : {kColumn, kRow, kSlab}) {
    if (name < missing) continue;
    const size_t k = name - missing, n = count;
    const Locator<Real> locator(axes[k]);
    std::vector<uint32_t> next(axes[k].cells + 1);
    Place* const place = places.get() + k;
    for (size_t i = 0; i < n; ++i) {
      locator.Locate(om[i * ndim + k], place[i * ndim].cell, place[i * ndim].offset);
      ++next[place[i * ndim].cell + 1];
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    if (name == kSlab) slab_starts = next;
    spare.resize(n + kLookAhead);
    for (size_t i = 0; i < n; ++i) {
      const uint32_t sample = samples.empty() ? i : samples[i];
      spare[next[place[sample * ndim].cell]++] = sample;
    }
    samples.swap(spare);
  }

  if (missing <= kColumn) cells[kColumn] = std::move(spare);
  if (missing <= kRow) cells[kRow].resize(count);
  for (size_t name = missing; name < 3; ++name) offsets[name].resize(count + kLookAhead);
  for (size_t i = 0, n = count; i < n; ++i) {
    __builtin_prefetch(places.get() + samples[i + kLookAhead] * ndim);
    const Place* place = &places[samples[i] * ndim];
    for (size_t name = missing; name < 3; ++name, ++place) {
      offsets[name][i] = place->offset;
      if (name != kSlab) cells[name][i] = place->cell;
    }
  }

  const auto together = [&](size_t a, size_t b) {
    return (missing > kColumn || cells[kColumn][a] == cells[kColumn][b]) &&
           (missing > kRow || cells[kRow][a] == cells[kRow][b]);
  };
  for (size_t slab = 0; slab + 1 < slab_starts.size(); ++slab) {
    const uint32_t stop = slab_starts[slab + 1];
    for (uint32_t begin = slab_starts[slab]; begin + kBlock < stop; ++begin) {
      uint32_t end = begin + kBlock;
      if (!together(begin, end)) continue;
      while (end < stop && together(begin, end)) ++end;
      crowds.push_back({begin, end});
      begin = end - 1;
    }
  }
}

template struct Points<float>;
template struct Points<double>;

}  // namespace feedline::nufft
