#pragma once

#include <memory>
#include <vector>

#include "nufft/line_kernels.h"

namespace feedline::nufft {

// An unscaled FFT of any size, with pixels and frequencies counted from size / 2.
//
// It works in place on reordered data. Its tables hold that order and the centring, so neither
// costs a pass. The inverse is the same FFT, read at the opposite frequency.
//
// A size with a prime factor above kMaxRadix becomes a convolution with a chirp, by Bluestein's
// method, which takes two FFTs of a longer size.
template <typename Real>
class CentredFft {
 public:
  // One that is not `wanted` changes nothing.
  CentredFft(size_t size, bool wanted);
  CentredFft(const CentredFft&) = delete;

  size_t size() const { return before_.size(); }
  bool is_identity() const { return passes_.empty() && !longer_; }
  size_t scratch_elements() const { return longer_ ? 2 * longer_->size() : 0; }
  // The place for each pixel, or for each frequency of the inverse.
  const std::vector<uint32_t>& before() const { return before_; }
  // Where Run leaves each frequency, and each pixel of the inverse.
  const std::vector<uint32_t>& after() const { return after_; }
  const std::vector<uint32_t>& after_inverse() const { return after_inverse_; }

  void Run(const LineKernels<Real>& kernels, Real* buffer, Real* scratch,
           Prefetch ahead = {}) const {
    if (longer_) return Convolve(kernels, buffer, scratch, ahead);
    kernels.fft(passes_.data(), passes_.size(), buffer, ahead);
  }

 private:
  void PlanPasses(const std::vector<size_t>& radices);
  void PlanConvolution();
  void Convolve(const LineKernels<Real>& kernels, Real* buffer, Real* scratch,
                Prefetch ahead) const;
  const Real* KeepTwiddles(const std::vector<uint32_t>& inputs, size_t radix);
  const Real* KeepRoots(size_t radix);

  std::vector<LinePass<Real>> passes_;
  std::vector<std::vector<Real>> tables_;  // that the passes point into
  std::vector<uint32_t> before_, after_, after_inverse_;

  // Only for a convolution.
  std::unique_ptr<const CentredFft> longer_;
  std::vector<Real> chirp_, spectrum_;
};

}  // namespace feedline::nufft
