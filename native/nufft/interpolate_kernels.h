// Interpolation: from the grid to the samples.
#pragma once

#include "nufft/taps.h"

namespace feedline::nufft {
namespace {

template <typename Real, size_t kCoils, size_t kWidth>
class Interpolator {
 public:
  static void Run(const Window<Real>& window, const PointBlock<Real>& block, Real* samples) {
    if constexpr (kWidth > 1) {
      if (window.row_taps > 1) return Volume(window, block, samples);
    }
    Image(window, block, samples);
  }

 private:
  using T = Taps<Real, kCoils, kWidth>;
  using V = Vector<Real>;
  static constexpr size_t kN = T::kN, kCell = T::kCell, kCellVectors = T::kCellVectors;
  // A longer run would not fit the registers, and is taken in parts.
  static constexpr size_t kLongest = EvenPart(T::kVectors, kVectorBytes == 64 ? 30 : 14);
  using Sum = V[kCellVectors];

  static FEEDLINE_NOINLINE void Image(const Window<Real>& slabs, const PointBlock<Real>& points,
                                      Real* samples) {
    // Copies, which no store can change, and so stay in registers.
    const Window<Real> window = slabs;
    const PointBlock<Real> block = points;
    // An image of one axis has a width of 1 along its single column, and more along the slabs.
    const size_t lines = kWidth > 1 ? kWidth : window.end_slab;
    // Each point's place is read a turn early, since all its loads wait for it.
    size_t next = block.columns[0] * kCell;
    for (size_t p = 0; p < block.count; ++p) {
      const size_t offset = next + (kWidth > 1 ? 0 : block.rows[p] * window.row_pitch);
      next = Opaque(block.columns[p + 1] * kCell);
      Real* const to = Opaque(samples + block.samples[p] * kCell);
      __builtin_prefetch(samples + block.samples[p + kFetchAhead] * kCell, 1);
      Sum sum;
      Collect<0>(
          block, p, block.slab_weights, lines, [&](size_t s) { return window.slabs[s] + offset; },
          sum);
      Put(sum, to);
    }
  }

  // One slab at a time, so that the rows which neighbouring points share stay in the first-level
  // cache.
  static FEEDLINE_NOINLINE void Volume(const Window<Real>& window, const PointBlock<Real>& points,
                                       Real* samples) {
    const PointBlock<Real> block = points;
    const size_t pitch = window.row_pitch;
    Sum totals[kBlock];
    size_t offsets[kBlock];
    for (size_t p = 0; p < block.count; ++p) {
      __builtin_prefetch(samples + block.samples[p] * kCell, 1);
      offsets[p] = block.rows[p] * pitch + block.columns[p] * kCell;
      for (V& total : totals[p]) total = V{};
    }
    for (size_t s = 0; s < kWidth; ++s) {
      const Real* const slab = window.slabs[s];
      for (size_t p = 0; p < block.count; ++p) {
        const Real* const corner = slab + offsets[p];
        Sum sum;
        Collect<0>(
            block, p, block.row_weights, kWidth, [&](size_t r) { return corner + r * pitch; }, sum);
        FEEDLINE_UNROLL
        for (size_t v = 0; v < kCellVectors; ++v)
          totals[p][v] += sum[v] * block.slab_weights[s * kBlock + p];
      }
    }
    for (size_t p = 0; p < block.count; ++p) Put(totals[p], samples + block.samples[p] * kCell);
  }

  static FEEDLINE_INLINE void Put(const Sum& sum, Real* to) {
    if constexpr (T::kVectorCells > 1) {
      V cells = sum[0];
      if constexpr (T::kVectorCells > 2) cells += Shuffle<Real, Swap<2 * kCell>>(cells, cells);
      Scatter<kCell, 1>(cells + Shuffle<Real, Swap<kCell>>(cells, cells), &to, 0);
    } else {
      FEEDLINE_UNROLL
      for (size_t v = 0; v < kCellVectors; ++v) Store(sum[v], to + v * kN);
    }
  }

  // Sums the runs at line(0), line(1), ..., from their vector kFirst on: first across the lines,
  // and then along them.
  template <size_t kFirst, typename Line>
  static FEEDLINE_INLINE void Collect(const PointBlock<Real>& block, size_t p, const Real* across,
                                      size_t lines, Line line, Sum& sum) {
    constexpr size_t kCount = T::kVectors - kFirst < kLongest ? T::kVectors - kFirst : kLongest;
    V columns[kCount];
    const Real* const first = Opaque(line(0));
    FEEDLINE_UNROLL
    for (size_t v = 0; v < kCount; ++v) columns[v] = across[p] * Load(first + (kFirst + v) * kN);
    _Pragma("GCC unroll 7") for (size_t i = 1; i < lines; ++i) {
      const Real* const run = Opaque(line(i));
      FEEDLINE_UNROLL
      for (size_t v = 0; v < kCount; ++v)
        columns[v] += across[i * kBlock + p] * Load(run + (kFirst + v) * kN);
    }
    FEEDLINE_UNROLL
    for (size_t v = 0; v < kCount; ++v) {
      const V weight = T::ColumnWeight(block, p, kFirst + v);
      V& part = sum[(kFirst + v) % kCellVectors];
      part = kFirst + v < kCellVectors ? columns[v] * weight : part + columns[v] * weight;
    }
    if constexpr (kFirst + kCount < T::kVectors)
      Collect<kFirst + kCount>(block, p, across, lines, line, sum);
  }
};

}  // namespace
}  // namespace feedline::nufft
