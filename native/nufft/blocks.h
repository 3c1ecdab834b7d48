// The Cartesian transform's second stage: the axes before the last, and the samples.
//
// The first stage leaves only the columns (frequencies of the last axis) that hold a sample. As
// many of them as there are lanes make a block, which has one element for each line of the image.
#pragma once

#include <algorithm>
#include <vector>

#include "common/span.h"
#include "nufft/centred_fft.h"

namespace feedline::nufft {

template <typename Real>
class Blocks {
 public:
  // `mask` is [planes][rows][width], and not zero at the samples.
  Blocks(const LineKernels<Real>& kernels, const CentredFft<Real>& planes,
         const CentredFft<Real>& rows, size_t width, Bytes mask);

  size_t count() const { return blocks_.size(); }
  size_t samples() const { return samples_; }
  const std::vector<uint32_t>& columns() const { return columns_; }
  size_t scratch_elements() const {
    return std::max(rows_.scratch_elements(), planes_.size() + planes_.scratch_elements());
  }
  // These count Reals. Odd numbers of elements let strided walks use every set of the cache.
  size_t pitch() const { return (planes_.size() * plane_elements() | 1) * step_; }
  size_t Before(size_t line) const { return Offset(planes_.before(), rows_.before(), line); }
  size_t AfterInverse(size_t line) const {
    return Offset(planes_.after_inverse(), rows_.after_inverse(), line);
  }

  // Transforms `data` in place and writes its samples, times `weights` unless that is null.
  void Forward(size_t block, Real* data, const Real* weights, Real* samples, Real* scratch,
               Prefetch ahead) const;
  // Its adjoint, without weights.
  void Adjoint(size_t block, const Real* samples, Real* data, Real* scratch, Prefetch ahead) const;

 private:
  struct Block {
    std::vector<SamplePlace> runs;     // of lines in which every lane is a sample
    std::vector<SamplePlace> singles;  // the other samples
    std::vector<uint32_t> rows;        // that hold a sample in some plane
  };

  size_t plane_elements() const { return rows_.size() | 1; }
  size_t Offset(const std::vector<uint32_t>& planes, const std::vector<uint32_t>& rows,
                size_t line) const {
    return (planes[line / rows.size()] * plane_elements() + rows[line % rows.size()]) * step_;
  }
  Block ListSamples(const uint8_t* mask, size_t width, size_t first,
                    std::vector<uint32_t>& next) const;
  void AlongRows(Real* data, Real* scratch, Prefetch ahead) const;
  void AlongPlanes(const Block& block, const std::vector<uint32_t>& places, Real* data,
                   Real* scratch) const;

  const LineKernels<Real>& kernels_;
  const CentredFft<Real>&planes_, &rows_;
  size_t step_, samples_ = 0;
  std::vector<uint32_t> columns_;
  std::vector<Block> blocks_;
};

}  // namespace feedline::nufft
