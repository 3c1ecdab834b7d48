// The FFT of images, at the cells of a mask.
//
// The first stage applies the maps and transforms the last axis, for a strip of as many lines as
// there are lanes. The second is in blocks.h. Coils go through both in groups that fit the cache.
#pragma once

#include <vector>

#include "nufft/blocks.h"
#include "nufft/images.h"

namespace feedline::nufft {

struct CartesianAxis {
  size_t size = 1;
  // The normal operator need not transform an axis along which mask and weights are constant.
  bool transformed = true;
};

// It is never changed once made: each call brings its own memory.
template <typename Real>
class Cartesian {
 public:
  Cartesian(Span<const CartesianAxis> axes, Bytes mask);

  size_t WorkspaceBytes(size_t coils, size_t threads) const;
  // `samples` is [coils][the mask's cells, in C order].
  void Forward(const Images<const Real>& images, Span<Real> samples, Span<uint8_t> memory,
               size_t threads) const;
  void Adjoint(Span<const Real> samples, const Images<Real>& images, Span<uint8_t> memory,
               size_t threads) const;
  // Forward, times one weight for each sample, and Adjoint.
  void Normal(Span<const Real> weights, const Images<const Real>& images, Span<Real> out,
              Span<uint8_t> memory, size_t threads) const;
  // For grids [coils][all cells], of which only the samples at `cells` count: the sum of the
  // squared sizes of their adjoints. `out` takes whole lines from `first_line` on, and no others
  // are made. It runs on one thread, with the memory for one coil.
  void SumOfSquares(Span<const Real> grids, Span<const int64_t> cells, size_t first_line,
                    Span<Real> out, Span<uint8_t> memory) const;

 private:
  struct Worker {
    Real *fft, *inverse;  // buffers for an FFT each
    Real *image, *sums;   // a strip of the input and of the output, when there are maps
    Real* scratch;        // for the blocks, and for an FFT that is a convolution
    Real* samples;        // of one coil
  };
  class Call;

  size_t pixels() const { return planes_.size() * rows_.size() * columns_.size(); }

  const LineKernels<Real>& kernels_;
  CentredFft<Real> planes_, rows_, columns_;
  Blocks<Real> blocks_;
  // The places of the blocks' lanes, after the last axis's FFT and before its inverse.
  std::vector<uint32_t> after_, before_;
  std::vector<uint32_t> in_order_;  // 0, 1, 2, ... for each pixel of a line
};

}  // namespace feedline::nufft
