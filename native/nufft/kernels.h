// The inner loops, as a table that is filled once for each instruction set.
//
// Complex numbers are pairs of Reals, and every stride counts Reals. A cell is one grid position of
// 1, 2, 4 or 8 coils side by side; `order` is the base-2 logarithm of that number.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::nufft {

constexpr size_t kMaxLanes = 16;
constexpr size_t kOrders = 5;
constexpr size_t kMaxTaps = 16;
// Weights are worked out for this many points at a time.
constexpr size_t kBlock = 128;
// Arrays with an entry for each point may be read this far past their end.
constexpr size_t kLookAhead = kBlock;
// A point's sample is fetched this many points before its turn.
constexpr size_t kFetchAhead = 32;

template <typename Real>
constexpr size_t kMaxWidth = sizeof(Real) == 4 ? 8 : kMaxTaps;
// From one point's weights to the next's. The gap holds zeros, which shifted loads rely on.
template <typename Real>
constexpr size_t kWeightPitch = kMaxWidth<Real> + 8;

// The lines that one FFT transforms together: as many as it takes for their cells to fill the
// lanes.
template <typename Real>
struct Lines {
  Real* start[kMaxLanes];
  size_t stride;
};

// Lines whose cells fill vectors: where the two vectors of an FFT's first element lie.
template <typename Real>
struct Halves {
  Real *low, *high;
  size_t stride;
};

// In a list of cells: an element that is zero, or that nobody needs.
constexpr uint32_t kNoCell = UINT32_MAX;

// What to fetch while an FFT computes: at each step, the cache lines of one of its elements.
struct Prefetch {
  const char* next = nullptr;
  size_t stride_bytes = 0;
  size_t count = 0;
};

template <typename Real>
struct FftPass {
  size_t radix;
  size_t length;         // of each transform that this pass splits
  const Real* twiddles;  // [length / radix][radix - 1]
};

// The slabs and rows that points reach.
template <typename Real>
struct Window {
  Real* slabs[kMaxTaps];
  size_t first_slab, end_slab;
  size_t row_taps, row_pitch;
  Real* waste;  // a row that may be spread into, in place of the slabs outside that range
};

template <typename Real>
struct PointBlock {
  size_t count;
  const uint32_t* rows;
  const uint32_t* columns;
  const uint32_t* samples;  // where each point's cell lies among the samples
  const Real* slab_weights;
  const Real* row_weights;
  const Real* column_weights;
};

template <typename Real>
struct Kernels {
  using Taps = void (*)(const Window<Real>&, const PointBlock<Real>&, Real* samples);

  // Complex numbers in an element of an FFT's buffer: a vector of real parts, then of imaginary.
  size_t lanes;
  void (*load[kOrders])(const Lines<Real>& from, size_t first, size_t count, Real* buffer);
  // In place, and leaves the frequencies in digit-reversed order.
  void (*fft)(const FftPass<Real>* passes, size_t count, Real* buffer, size_t elements,
              Prefetch& ahead);
  void (*store[kOrders])(const Real* buffer, const uint32_t* places, size_t count,
                         const Lines<Real>& to);
  // The first pass together with `load`, and the last together with `store`. `cells` says where on
  // the lines each butterfly's elements lie, and `places` where each butterfly starts in the
  // buffer.
  void (*first_pass)(const FftPass<Real>& pass, const Halves<Real>& from, const uint32_t* cells,
                     Real* buffer, Prefetch& ahead);
  void (*last_pass)(size_t radix, const Real* buffer, const uint32_t* places, size_t elements,
                    const uint32_t* cells, const Halves<Real>& to, Prefetch ahead);

  // Between cells and a line for each of their coils.
  using Restack = void (*)(Real* const* lines, size_t count, Real* cells);
  Restack to_cells[kOrders], from_cells[kOrders];

  // `table` is [width + 1][kMaxTaps], highest power first. The weights are [tap][kBlock], except
  // that column weights are [point][kWeightPitch] where a vector holds several cells.
  using Weigh = void (*)(const Real* table, const Real* t, size_t count, Real* out);
  Weigh weights_by_tap[kMaxTaps + 1], weights_by_point[kMaxTaps + 1];  // by width
  Taps interpolate[kOrders][kMaxTaps + 1];  // by order and width, or null
  Taps spread[kOrders][kMaxTaps + 1];

  // to = from * map * scales * scale, and to (+)= from * conj(map) * scales * scale. `scales` has
  // an entry for each Real, and `map` may be null.
  void (*shade)(const Real* from, const Real* map, const Real* scales, Real scale, size_t pixels,
                Real* to);
  void (*unshade)(const Real* from, const Real* map, const Real* scales, Real scale, size_t pixels,
                  bool add, Real* to);
  void (*add)(const Real* from, size_t reals, Real* to);
  void (*scale_cells[kOrders])(const Real* factors, size_t count, Real* cells);
};

template <typename Real>
const Kernels<Real>& BaselineKernels();
template <typename Real>
const Kernels<Real>& Avx2Kernels();
// It has taps only for cells of 64 bytes.
template <typename Real>
const Kernels<Real>& Avx512Kernels();

}  // namespace feedline::nufft
