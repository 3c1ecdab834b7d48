#pragma once

#include "nufft/grid.h"

namespace feedline::nufft {

// A convolution of zero-padded images: FFT, multiply, inverse FFT (unscaled), crop.
template <typename Real>
class Toeplitz {
 public:
  explicit Toeplitz(Span<const AxisSpec> axes) : grid_(axes) {}

  size_t WorkspaceBytes(size_t coils, size_t threads) const;
  // `spectrum` is real, and [slab][row][column]: the image's last axis comes first.
  void Apply(Span<const Real> spectrum, const Images<const Real>& in, Span<Real> out,
             Span<uint8_t> memory, size_t threads) const;

 private:
  Grid<Real> grid_;
};

}  // namespace feedline::nufft
