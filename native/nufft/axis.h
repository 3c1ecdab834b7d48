#pragma once

#include <vector>

#include "common/span.h"
#include "nufft/kernels.h"

namespace feedline::nufft {

struct AxisSpec {
  size_t pixels = 1, cells = 1, width = 1;
  Span<const double> coefficients;  // [width + 1][width], or empty for a weight of 1
  Span<const double> apodisation;   // [pixels], or empty for ones
};

// One axis of the oversampled grid: its padded FFT, kernel and apodisation.
template <typename Real>
class Axis {
 public:
  explicit Axis(const AxisSpec& spec);
  Axis(const Axis&) = delete;

  size_t pixels() const { return pixels_; }
  size_t cells() const { return cells_; }
  size_t width() const { return width_; }
  // With the copy of the first cells that follows the last, so that no tap has to wrap.
  size_t padded_cells() const { return cells_ + width_ - 1; }
  // Each pixel's factor twice, for its real and imaginary parts.
  const Real* apodisation() const { return apodisation_.data(); }

  // Pixels to `count` cells, at most padded_cells(). `buffer` has room for cells() elements.
  void Expand(const Kernels<Real>& kernels, const Lines<Real>& from, size_t from_order,
              const Lines<Real>& to, size_t to_order, size_t count, Real* buffer,
              Prefetch ahead = {}) const;
  // Its adjoint: cells() cells to pixels.
  void Collapse(const Kernels<Real>& kernels, const Lines<Real>& from, size_t from_order,
                const Lines<Real>& to, size_t to_order, Real* buffer, Prefetch ahead = {}) const;

  void Weights(const Kernels<Real>& kernels, const Real* t, size_t count, bool by_point,
               Real* out) const {
    const auto& by_width = by_point ? kernels.weights_by_point : kernels.weights_by_tap;
    by_width[width_](coefficients_.data(), t, count, out);
  }

 private:
  // For each element of each butterfly in the first and the last pass, its place on the lines.
  struct Ends {
    std::vector<uint32_t> first, last;
  };

  void PlanFft();
  void PlanEnds();
  bool HasHalves(const Kernels<Real>& kernels, size_t order) const {
    return passes_.size() > 1 && size_t{2} << order >= kernels.lanes;
  }

  size_t pixels_, cells_, width_;
  std::vector<Real> coefficients_, apodisation_, twiddles_;
  std::vector<FftPass<Real>> passes_;
  // Where the FFT leaves each cell, and each pixel.
  std::vector<uint32_t> cell_places_, pixel_places_;
  Ends expanding_, collapsing_;
};

}  // namespace feedline::nufft
