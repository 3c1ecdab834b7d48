// The inner loops of the Cartesian transform, as a table that is filled for each instruction set.
//
// An element is one complex number for each vector lane: a vector of real parts, then of imaginary.
// A place is the number of an element in a buffer.
#pragma once

#include "nufft/kernels.h"

namespace feedline::nufft {

// A pass takes time in step with its radix. Above this one, a convolution is faster.
constexpr size_t kMaxRadix = 127;

template <typename Real>
struct LinePass : FftPass<Real> {  // whose twiddles are null if it needs none
  // For a prime radix above 5, with h = radix / 2: the cosines [h][h], then the sines.
  const Real* roots;
};

// Where a sample lies in a block after the forward FFT, and before the inverse one, in Reals.
struct SamplePlace {
  uint32_t sample, after, before;
};

template <typename Real>
struct LineKernels {
  using Places = const uint32_t*;

  size_t lanes;
  // In place. CentredFft says where the input goes and the output lies.
  void (*fft)(const LinePass<Real>* passes, size_t count, Real* buffer, Prefetch ahead);

  // These take a line of `count` complex numbers for each lane.
  // buffer[places[i]] = from[i] * factors[i], where `factors` holds elements or is null
  void (*load)(const Lines<Real>& from, size_t count, const Real* factors, Places places,
               Real* buffer);
  // sums[i] += buffer[places[i]] * conj(maps[i])
  void (*accumulate)(const Real* buffer, Places places, const Lines<Real>& maps, size_t count,
                     Real* sums);
  // to[i] = buffer[places[i]]
  void (*store)(const Real* buffer, Places places, size_t count, const Lines<Real>& to);

  // Lane j of a line's element in block b is that line's lane of buffer[places[b * lanes + j]].
  void (*to_blocks)(const Real* buffer, Places places, size_t blocks, const Lines<Real>& to);
  void (*from_blocks)(const Lines<Real>& from, size_t blocks, Places places, Real* buffer);

  // Between whole elements and runs of samples. `weights` has one for each sample, or is null.
  void (*take)(const Real* block, const SamplePlace* runs, size_t count, const Real* weights,
               Real* samples);
  void (*put)(const Real* samples, const SamplePlace* runs, size_t count, Real* block);

  // to[to_places[i]] = from[from_places[i]] * factors[i]
  void (*scale)(const Real* from, Places from_places, const Real* factors, size_t count,
                Places to_places, Real* to);
  // The same with complex factors.
  void (*multiply)(const Real* from, Places from_places, const Real* factors, size_t count,
                   Places to_places, Real* to);
  // sums[i] += |buffer[i]|^2, where `sums` has one Real for each lane
  void (*add_squares)(const Real* buffer, size_t count, Real* sums);
  // Copies `count` elements. The strides count Reals.
  void (*copy)(const Real* from, size_t from_stride, size_t count, Real* to, size_t to_stride);
};

template <typename Real>
const LineKernels<Real>& BaselineLineKernels();
template <typename Real>
const LineKernels<Real>& Avx2LineKernels();
template <typename Real>
const LineKernels<Real>& Avx512LineKernels();

}  // namespace feedline::nufft
