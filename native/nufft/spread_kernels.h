// Spreading: from the samples to the grid.
#pragma once

#include "nufft/taps.h"

namespace feedline::nufft {
namespace {

// Adds the points one after the other.
template <typename Real, size_t kCoils, size_t kWidth>
class PointSpreader {
 public:
  static void Run(const Window<Real>& slabs, const PointBlock<Real>& points, Real* samples) {
    // Copies, which no store can change, and so stay in registers.
    const Window<Real> window = slabs;
    const PointBlock<Real> block = points;
    for (size_t p = 0; p < block.count; ++p) {
      __builtin_prefetch(samples + block.samples[p + kFetchAhead] * kCell);
      Real* const from = samples + block.samples[p] * kCell;
      // Where a vector holds several cells, the run starts at a whole vector and the weights shift.
      // Overlapping stores then match exactly, so the processor can forward them.
      const size_t shift = block.columns[p] % T::kVectorCells;
      V columns[kVectors];
      FEEDLINE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        columns[v] = T::Sample(from, v) * T::ColumnWeight(block, p, v, -shift);
      }
      const auto add = [&](Real* row, V weight) __attribute__((always_inline)) {
        FEEDLINE_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          Store(Load(row + v * kN) + weight * columns[v], row + v * kN);
        }
      };
      const size_t offset = block.rows[p] * window.row_pitch + (block.columns[p] - shift) * kCell;
      if (window.row_taps == 1) {
        for (size_t s = window.first_slab; s < window.end_slab; ++s) {
          add(Opaque(window.slabs[s] + offset), Splat(block.slab_weights[s * kBlock + p]));
        }
        continue;
      }
      for (size_t s = window.first_slab; s < window.end_slab; ++s) {
        Real* row = window.slabs[s] + offset;
        for (size_t r = 0; r < window.row_taps; ++r, row += window.row_pitch) {
          add(Opaque(row),
              Splat(block.slab_weights[s * kBlock + p] * block.row_weights[r * kBlock + p]));
        }
      }
    }
  }

 private:
  using T = Taps<Real, kCoils, kWidth>;
  using V = Vector<Real>;
  static constexpr size_t kN = T::kN, kCell = T::kCell;
  static constexpr size_t kVectors = ((kWidth + T::kVectorCells - 1) * kCell + kN - 1) / kN;
};

// Stores are scarcer than multiplications. So all the points that reach a strip of columns are
// added up in registers, and each cell is written once for them all. The registers run across rows
// in a volume, and across slabs in an image.
template <typename Real, size_t kCoils, size_t kWidth>
class StripSpreader {
 public:
  static void Image(const Window<Real>& window, const PointBlock<Real>& block, Real* samples) {
    Real* lines[kWidth];
    for (size_t s = 0; s < kWidth; ++s) {
      lines[s] = s >= window.first_slab && s < window.end_slab ? window.slabs[s] : window.waste;
    }
    AddStrips<false>(block, block.columns, lines, samples);
  }

  // A slab is like an image whose points all lie in one long row. Taking one slab at a time keeps
  // the rows that neighbouring points share in the first-level cache.
  static void Volume(const Window<Real>& window, const PointBlock<Real>& points, Real* samples) {
    const PointBlock<Real> block = points;
    Real* lines[kWidth];
    size_t cells[kBlock];
    for (size_t p = 0; p < block.count; ++p) {
      __builtin_prefetch(samples + block.samples[p + block.count] * kCell);
      cells[p] = block.rows[p] * (window.row_pitch / kCell) + block.columns[p];
    }
    alignas(64) Real values[kBlock * kCell];
    for (size_t s = window.first_slab; s < window.end_slab; ++s) {
      for (size_t r = 0; r < kWidth; ++r) lines[r] = window.slabs[s] + r * window.row_pitch;
      Weigh(block, samples, block.slab_weights + s * kBlock, values);
      AddStrips<true>(block, cells, lines, values);
    }
  }

 private:
  using T = Taps<Real, kCoils, kWidth>;
  using V = Vector<Real>;
  static constexpr size_t kN = T::kN, kCell = T::kCell;
  // A strip's width, in vectors and in cells.
  static constexpr size_t kVectors = kCell == kN ? 1 : 2;
  static constexpr ptrdiff_t kCells = kVectors * kN / kCell;
  // Twelve registers hold sums. More lines than they can take go in equal parts.
  static constexpr size_t kPart = EvenPart(kWidth, 12 / kVectors);

  // The points' samples times `weights`, in the points' order.
  static FEEDLINE_INLINE void Weigh(const PointBlock<Real>& block, const Real* samples,
                                    const Real* weights, Real* values) {
    for (size_t p = 0; p < block.count; ++p) {
      const Real* const from = samples + block.samples[p] * kCell;
      const Real weight = weights[p];
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kCell; i += kN) Store(Load(from + i) * weight, values + p * kCell + i);
    }
  }

  // `cells` holds each point's first on the lines. In a volume, `values` is in the points' order.
  template <bool kVolume, typename Index>
  static FEEDLINE_NOINLINE void AddStrips(const PointBlock<Real>& points, const Index* cells,
                                          Real* const (&starts)[kWidth], Real* values) {
    // Copies, which no store can change, and so stay in registers.
    const PointBlock<Real> block = points;
    Real* lines[kWidth];
    FEEDLINE_UNROLL
    for (size_t i = 0; i < kWidth; ++i) lines[i] = starts[i];
    for (size_t begin = 0, strip = 0; begin < block.count; strip += kCells) {
      const size_t first = cells[begin] / kCells * kCells;
      strip = strip < first ? first : strip;
      begin = AddStrip<kVolume, 0>(block, cells, lines, values, strip, begin);
    }
  }

  // Adds the points from `begin` on to the lines from kFirst on. Returns the first point that
  // reaches beyond the strip.
  template <bool kVolume, size_t kFirst, typename Index>
  static FEEDLINE_INLINE size_t AddStrip(const PointBlock<Real>& block, const Index* cells,
                                         Real* const (&lines)[kWidth], Real* values, size_t strip,
                                         size_t begin) {
    constexpr size_t kCount = (kWidth - kFirst < kPart ? kWidth - kFirst : kPart) * kVectors;
    const Real* const across = (kVolume ? block.row_weights : block.slab_weights) + kFirst * kBlock;
    const auto place = [&](size_t i, size_t at) {
      return lines[kFirst + i / kVectors] + at + i % kVectors * kN;
    };
    size_t at = Opaque(strip * kCell);
    V sums[kCount];
    FEEDLINE_UNROLL
    for (size_t i = 0; i < kCount; ++i) sums[i] = Load(place(i, at));
    size_t p = begin, spent = begin;
    // The point's tap at the strip's first cell, which is negative if it starts further on.
    ptrdiff_t tap = strip - cells[p];
    do {
      if constexpr (!kVolume && kFirst == 0) {
        __builtin_prefetch(values + block.samples[p + kFetchAhead] * kCell);
      }
      Real* const from = values + (kVolume ? p : block.samples[p]) * kCell;
      V weighted[kVectors];
      FEEDLINE_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        weighted[v] = T::Sample(from, v) * T::ColumnWeight(block, p, v, tap);
      }
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        sums[i] += weighted[i % kVectors] * across[p + i / kVectors * kBlock];
      }
      // The point is spent if its last tap lies in this strip.
      spent += static_cast<size_t>(tap + kCells - 1) >= kWidth - 1;
    } while (++p < block.count && (tap = strip - cells[p]) > -kCells);
    at = Opaque(at);
    FEEDLINE_UNROLL
    for (size_t i = 0; i < kCount; ++i) Store(sums[i], place(i, at));
    if constexpr (kFirst + kPart < kWidth) {
      AddStrip<kVolume, kFirst + kPart>(block, cells, lines, values, strip, begin);
    }
    return spent;
  }
};

template <typename Real, size_t kCoils, size_t kWidth>
void Spread(const Window<Real>& window, const PointBlock<Real>& block, Real* samples) {
  using Strips = StripSpreader<Real, kCoils, kWidth>;
  using Points = PointSpreader<Real, kCoils, kWidth>;
  if constexpr (kWidth == 1 || kVectorBytes == 64) {
    // Where one store writes a whole cell, saving stores is not worth the branches that it takes.
    Points::Run(window, block, samples);
  } else if (window.row_taps == 1) {
    Strips::Image(window, block, samples);
  } else if constexpr (2 * kCoils < kLanes<Real>) {
    // A volume has too few points in a row to pay for the zeros in a strip of several cells.
    Points::Run(window, block, samples);
  } else {
    Strips::Volume(window, block, samples);
  }
}

}  // namespace
}  // namespace feedline::nufft
