// Interpolation and spreading. A point's taps along a row are one run of whole, aligned vectors.
#pragma once

#include "nufft/vector.h"

namespace feedline::nufft {
namespace {

// The kernel is symmetric, so a polynomial's even and odd parts give two taps.
template <typename Real>
void WeightsByTap(const Real* table, size_t width, const Real* t, size_t count, Real* out) {
  constexpr size_t kN = kLanes<Real>, kTogether = kLookAhead / 8;
  for (size_t tap = 0; 2 * tap < width; ++tap) {
    const Real* const terms = table + tap;
    for (size_t point = 0; point < count; point += kTogether * kN) {
      Vector<Real> square[kTogether], even[kTogether], odd[kTogether];
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kTogether; ++i) {
        square[i] = Load(t + point + i * kN) * Load(t + point + i * kN);
        odd[i] = Splat(terms[(1 - width % 2) * kMaxTaps]);
        even[i] = Splat(terms[width % 2 * kMaxTaps]);
        if (width % 2 == 0) even[i] = even[i] * square[i] + terms[2 * kMaxTaps];
      }
      for (size_t term = 3 - width % 2; term < width; term += 2) {
        FEEDLINE_UNROLL
        for (size_t i = 0; i < kTogether; ++i) {
          odd[i] = odd[i] * square[i] + terms[term * kMaxTaps];
          even[i] = even[i] * square[i] + terms[(term + 1) * kMaxTaps];
        }
      }
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kTogether; ++i) {
        const auto side = odd[i] * Load(t + point + i * kN);
        Store(even[i] - side, out + (width - 1 - tap) * kBlock + point + i * kN);
        Store(even[i] + side, out + tap * kBlock + point + i * kN);
      }
    }
  }
}

template <typename Real>
void WeightsByPoint(const Real* table, size_t width, const Real* t, size_t count, Real* out) {
  constexpr size_t kTogether = 4;  // hides the latency of Horner's rule
  for (size_t tap = 0; tap < width; tap += kLanes<Real>) {
    for (size_t point = 0; point < count; point += kTogether) {
      Vector<Real> at[kTogether], sum[kTogether];
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kTogether; ++i) {
        at[i] = Splat(t[point + i]);
        sum[i] = Load(table + tap);
      }
      for (size_t term = 1; term <= width; ++term) {
        const auto coefficient = Load(table + term * kMaxTaps + tap);
        FEEDLINE_UNROLL
        for (size_t i = 0; i < kTogether; ++i) sum[i] = sum[i] * at[i] + coefficient;
      }
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kTogether; ++i) {
        Store(sum[i], out + (point + i) * kWeightPitch<Real> + tap);
      }
    }
  }
}

template <size_t kDistance>
struct Swap {
  static constexpr int Source(size_t lane) { return lane ^ kDistance; }
};

template <typename Real, size_t kCoils, size_t kWidth>
class Taps {
 public:
  static void Interpolate(const Window<Real>& window, const PointBlock<Real>& block,
                          Real* samples) {
    for (size_t p = 0; p < block.count; ++p) {
      __builtin_prefetch(samples + block.samples[p + kLookAhead] * kCell, 1);
      V sum[kCellVectors] = {};
      Collect<0>(window, Locate(window, block, p), sum);
      Real* const to = samples + block.samples[p] * kCell;
      if constexpr (kVectorCells > 1) {
        if constexpr (kVectorCells > 2) sum[0] += Shuffle<Real, Swap<2 * kCell>>(sum[0], sum[0]);
        Scatter<kCell, 1>(sum[0] + Shuffle<Real, Swap<kCell>>(sum[0], sum[0]), &to, 0);
      } else {
        FEEDLINE_UNROLL
        for (size_t v = 0; v < kCellVectors; ++v) Store(sum[v], to + v * kN);
      }
    }
  }

  static void Spread(const Window<Real>& window, const PointBlock<Real>& block, Real* samples) {
    if constexpr (kVectorCells == 1 && kWidth > 1) {
      SpreadByColumn(window, block, samples);
    } else {
      for (size_t p = 0; p < block.count; ++p) {
        __builtin_prefetch(samples + block.samples[p + kLookAhead] * kCell);
        Real* const from = samples + block.samples[p] * kCell;
        V value[kCellVectors];
        if constexpr (kVectorCells > 1) {
          value[0] = Gather<kCell, 0>(&from, 0);
        } else {
          FEEDLINE_UNROLL
          for (size_t v = 0; v < kCellVectors; ++v) value[v] = Load(from + v * kN);
        }
        Deposit<0>(window, Locate(window, block, p), value);
      }
    }
  }

 private:
  using V = Vector<Real>;
  static constexpr size_t kN = kLanes<Real>, kCell = 2 * kCoils;
  static constexpr size_t kVectorCells = kCell < kN ? kN / kCell : 1;
  static constexpr size_t kCellVectors = kCell > kN ? kCell / kN : 1;
  // Where a vector holds several cells, the run starts at a whole vector and the weights shift.
  // Overlapping stores then match exactly, so the processor can forward them.
  static constexpr size_t kVectors = ((kWidth + kVectorCells - 1) * kCell + kN - 1) / kN;
  // A longer run would not fit the registers, and is taken in parts.
  static constexpr size_t kParts = (kVectors + 13) / 14;
  static constexpr size_t kPart = (kVectors + kParts - 1) / kParts;

  struct Point {
    size_t offset;
    const Real *slab_weights, *row_weights, *column_weights;
  };

  static FEEDLINE_INLINE Point Locate(const Window<Real>& window, const PointBlock<Real>& block,
                                      size_t p) {
    const size_t shift = block.columns[p] % kVectorCells;
    return {block.rows[p] * window.row_pitch + (block.columns[p] - shift) * kCell,
            block.slab_weights + p, block.row_weights + p,
            block.column_weights + (kVectorCells > 1 ? p * kWeightPitch<Real> - shift : p)};
  }

  static FEEDLINE_INLINE V ColumnWeight(const Point& point, size_t vector) {
    if constexpr (kVectorCells > 1) {
      const V weights = Load(point.column_weights + vector * kVectorCells);
      return Shuffle<Real, RepeatEach<kCell>>(weights, weights);
    } else {
      return Splat(point.column_weights[vector / kCellVectors * kBlock]);
    }
  }

  // Calls visit(Opaque(row), weight) for each row that the point reaches.
  template <typename Visit>
  static FEEDLINE_INLINE void EachRow(const Window<Real>& window, const Point& point, Visit visit) {
    const size_t end = window.end_slab, taps = window.row_taps, pitch = window.row_pitch;
    if (taps == 1) {
      for (size_t s = window.first_slab; s < end; ++s) {
        visit(Opaque(window.slabs[s] + point.offset), Splat(point.slab_weights[s * kBlock]));
      }
      return;
    }
    for (size_t s = window.first_slab; s < end; ++s) {
      Real* row = window.slabs[s] + point.offset;
      for (size_t r = 0; r < taps; ++r, row += pitch) {
        visit(Opaque(row), Splat(point.slab_weights[s * kBlock] * point.row_weights[r * kBlock]));
      }
    }
  }

  template <size_t kFirst>
  static FEEDLINE_INLINE void Collect(const Window<Real>& window, const Point& point, V* sum) {
    constexpr size_t kCount = kVectors - kFirst < kPart ? kVectors - kFirst : kPart;
    V columns[kCount];
    FEEDLINE_UNROLL
    for (size_t v = 0; v < kCount; ++v) columns[v] = V{};
    EachRow(window, point, [&](const Real* row, V weight) __attribute__((always_inline)) {
      FEEDLINE_UNROLL
      for (size_t v = 0; v < kCount; ++v) columns[v] += weight * Load(row + (kFirst + v) * kN);
    });
    FEEDLINE_UNROLL
    for (size_t v = 0; v < kCount; ++v) {
      sum[(kFirst + v) % kCellVectors] += columns[v] * ColumnWeight(point, kFirst + v);
    }
    if constexpr (kFirst + kCount < kVectors) Collect<kFirst + kCount>(window, point, sum);
  }

  template <size_t kFirst>
  static FEEDLINE_INLINE void Deposit(const Window<Real>& window, const Point& point,
                                      const V* value) {
    constexpr size_t kCount = kVectors - kFirst < kPart ? kVectors - kFirst : kPart;
    V columns[kCount];
    FEEDLINE_UNROLL
    for (size_t v = 0; v < kCount; ++v) {
      columns[v] = value[(kFirst + v) % kCellVectors] * ColumnWeight(point, kFirst + v);
    }
    EachRow(window, point, [&](Real* row, V weight) __attribute__((always_inline)) {
      FEEDLINE_UNROLL
      for (size_t v = 0; v < kCount; ++v) {
        Real* const at = row + (kFirst + v) * kN;
        Store(Load(at) + weight * columns[v], at);
      }
    });
    if constexpr (kFirst + kCount < kVectors) Deposit<kFirst + kCount>(window, point, value);
  }

  // Stores are scarcer than multiplications. So all the points that reach a column are added up in
  // registers, and each cell is written once for them all.
  static void SpreadByColumn(const Window<Real>& window, const PointBlock<Real>& block,
                             const Real* samples) {
    const uint32_t *const rows = block.rows, *const columns = block.columns;
    const size_t count = block.count;
    const bool volume = window.row_taps > 1;
    // The registers run across rows in a volume, and across slabs in an image.
    Real* lines[kWidth];
    for (size_t i = 0; i < kWidth; ++i) {
      lines[i] = i >= window.first_slab && i < window.end_slab ? window.slabs[i] : window.waste;
    }
    Source sources[kBlock];
    for (size_t begin = 0, end = 0, column = 0; begin < count; ++column) {
      if (begin == end) column = columns[begin];
      for (; end < count && columns[end] == column && rows[end] == rows[begin]; ++end) {
        __builtin_prefetch(samples + block.samples[end + kLookAhead] * kCell);
        sources[end] = {samples + block.samples[end] * kCell, end - column * kBlock};
      }
      if (volume) {
        const size_t pitch = window.row_pitch;
        for (size_t s = window.first_slab; s < window.end_slab; ++s) {
          Real* const top = window.slabs[s] + rows[begin] * pitch;
          AddColumn<true>(block, sources, begin, end, column, s,
                          [&](size_t i, size_t at) { return top + at + i * pitch; });
        }
      } else {
        AddColumn<false>(block, sources, begin, end, column, 0,
                         [&](size_t i, size_t at) { return lines[i] + at; });
      }
      while (begin < end && columns[begin] + kWidth - 1 == column) ++begin;
    }
  }

  struct Source {
    const Real* value;
    size_t weight;  // plus kBlock times a column, gives the index of the point's weight for that
                    // column
  };

  template <bool kVolume, typename Cell>
  static FEEDLINE_INLINE void AddColumn(const PointBlock<Real>& block, const Source* sources,
                                        size_t begin, size_t end, size_t column, size_t slab,
                                        Cell cell) {
    constexpr size_t kTogether = kWidth * kCellVectors <= 12 ? kCellVectors : 1;
    const Real* const across = kVolume ? block.row_weights : block.slab_weights;
    const Real *const along = block.column_weights, *const slab_weights =
                                                        block.slab_weights + slab * kBlock;
    for (size_t part = 0; part < kCell; part += kTogether * kN) {
      size_t at = column * kCell + part;
      V sums[kWidth * kTogether];
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kWidth * kTogether; ++i) {
        sums[i] = Load(cell(i / kTogether, at) + i % kTogether * kN);
      }
      size_t p = begin;
      do {
        Real weight = along[sources[p].weight + column * kBlock];
        if constexpr (kVolume) weight *= slab_weights[p];
        V value[kTogether];
        FEEDLINE_UNROLL
        for (size_t v = 0; v < kTogether; ++v) {
          value[v] = Load(sources[p].value + part + v * kN) * weight;
        }
        FEEDLINE_UNROLL
        for (size_t i = 0; i < kWidth * kTogether; ++i) {
          sums[i] += value[i % kTogether] * across[p + i / kTogether * kBlock];
        }
      } while (++p < end);
      at = Opaque(at);
      FEEDLINE_UNROLL
      for (size_t i = 0; i < kWidth * kTogether; ++i) {
        Store(sums[i], cell(i / kTogether, at) + i % kTogether * kN);
      }
    }
  }
};

}  // namespace
}  // namespace feedline::nufft
