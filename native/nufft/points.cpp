#include "nufft/points.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace feedline::nufft {
namespace {

// Turns angles into positions on one axis.
template <typename Real>
class Locator {
 public:
  explicit Locator(const AxisSpec& axis) : cells_(axis.cells), width_(axis.width) {
    constexpr double kHigh = 0.15915494309189535, kLow = -9.839338337591243e-18;  // 1 / (2 pi)
    scale_ = cells_ * kHigh;
    scale_error_ = std::fma(cells_, kHigh, -scale_) + cells_ * kLow;
  }

  uint32_t Cell(double angle) const {
    int64_t cell = First(Reduce(angle) * scale_);
    cell += cell < 0 ? cells_ : 0;
    return static_cast<uint64_t>(cell) < static_cast<uint64_t>(cells_)
               ? cell
               : (cell % cells_ + cells_) % cells_;
  }

  Real Offset(double angle) const {
    angle = Reduce(angle);
    const double position = angle * scale_, first = First(position);
    double distance = first - position;
    if constexpr (sizeof(Real) == 8) {
      // On a long axis the product's rounding would be the largest error of all.
      distance = std::fma(-angle, scale_, first) - angle * scale_error_;
    }
    return 2 * distance + (width_ - 1);
  }

 private:
  static double Reduce(double angle) {
    if (std::abs(angle) < 1e4) return angle;
    if (!std::isfinite(angle)) throw std::invalid_argument("a coordinate is not finite");
    return std::atan2(std::sin(angle), std::cos(angle));
  }

  // ceil(position - width / 2), in steps that no compiler can fuse with the product before them:
  // Cell and Offset must agree for a point on a grid line.
  int64_t First(double position) const {
    const int64_t doubled = static_cast<int64_t>(2 * position);
    return (doubled + (doubled < 2 * position) - width_ + 1) >> 1;
  }

  int64_t cells_, width_;
  double scale_, scale_error_;
};

}  // namespace

template <typename Real>
Points<Real>::Points(Span<const double> om, Span<const AxisSpec> axes)
    : count(om.size() / axes.size()) {
  if (count > UINT32_MAX - kLookAhead) throw std::invalid_argument("too many points");
  const size_t ndim = axes.size(), missing = 3 - ndim;

  // A stable counting sort for each axis, from the least significant.
  samples.resize(count + kLookAhead);
  std::iota(samples.begin(), samples.begin() + count, 0);
  std::vector<uint32_t> sorted(samples.size()), keys(count);
  for (const AxisName name : {kColumn, kRow, kSlab}) {
    if (name < missing) continue;
    const size_t k = name - missing;
    const Locator<Real> locator(axes[k]);
    std::vector<uint32_t> next(axes[k].cells + 1);
    for (size_t i = 0; i < count; ++i) ++next[(keys[i] = locator.Cell(om[i * ndim + k])) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    if (name == kSlab) slab_starts = next;
    for (size_t i = 0; i < count; ++i) sorted[next[keys[samples[i]]]++] = samples[i];
    samples.swap(sorted);
  }
  // The scratch arrays have done their work, and their pages are warm.
  cells[kColumn] = missing <= kColumn ? std::move(sorted) : std::vector<uint32_t>();
  cells[kRow] = missing <= kRow ? std::move(keys) : std::vector<uint32_t>();

  for (size_t k = 0; k < ndim; ++k) {
    const Locator<Real> locator(axes[k]);
    const size_t name = k + missing;
    offsets[name].resize(count + kLookAhead);
    for (size_t i = 0; i < count; ++i) {
      __builtin_prefetch(&om[samples[i + kLookAhead] * ndim]);
      const double angle = om[samples[i] * ndim + k];
      offsets[name][i] = locator.Offset(angle);
      if (name != kSlab) cells[name][i] = locator.Cell(angle);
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
