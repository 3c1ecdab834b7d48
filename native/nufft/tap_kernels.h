// Interpolation and spreading. A point's taps along a row are one run of whole, aligned vectors.
#pragma once

#include "nufft/vector.h"

namespace feedline::nufft {
namespace {

// The kernel is symmetric, so a polynomial's even and odd parts give two taps.
template <typename Real, size_t kWidth>
void WeightsByTap(const Real* table, const Real* t, size_t count, Real* out) {
  for (size_t tap = 0; 2 * tap < kWidth; ++tap) {
    Vector<Real> terms[kWidth + 1];  // by power
    FEEDLINE_UNROLL
    for (size_t i = 0; i <= kWidth; ++i) terms[i] = Splat(table[(kWidth - i) * kMaxTaps + tap]);
    for (size_t point = 0; point < count; point += kLanes<Real>) {
      const auto at = Load(t + point), square = at * at;
      auto even = terms[kWidth / 2 * 2], odd = terms[(kWidth - 1) | 1];
      FEEDLINE_UNROLL
      for (size_t i = kWidth / 2; i > 0; --i) even = even * square + terms[2 * i - 2];
      FEEDLINE_UNROLL
      for (size_t i = (kWidth - 1) / 2; i > 0; --i) odd = odd * square + terms[2 * i - 1];
      Store(even - odd * at, out + (kWidth - 1 - tap) * kBlock + point);
      Store(even + odd * at, out + tap * kBlock + point);
    }
  }
}

template <typename Real, size_t kWidth>
void WeightsByPoint(const Real* table, const Real* t, size_t count, Real* out) {
  for (size_t tap = 0; tap < kWidth; tap += kLanes<Real>) {
    Vector<Real> terms[kWidth + 1];
    FEEDLINE_UNROLL
    for (size_t i = 0; i <= kWidth; ++i) terms[i] = Load(table + i * kMaxTaps + tap);
    for (size_t point = 0; point < count; point += 2) {  // two, to hide the latency
      auto first = terms[0], second = terms[0];
      FEEDLINE_UNROLL
      for (size_t i = 1; i <= kWidth; ++i) {
        first = first * t[point] + terms[i];
        second = second * t[point + 1] + terms[i];
      }
      Store(first, out + point * kWeightPitch<Real> + tap);
      Store(second, out + (point + 1) * kWeightPitch<Real> + tap);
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
  static void Interpolate(const Window<Real>& slabs, const PointBlock<Real>& points,
                          Real* samples) {
    // Copies, which no store can change, and so stay in registers.
    const Window<Real> window = slabs;
    const PointBlock<Real> block = points;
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

  static void Spread(const Window<Real>& slabs, const PointBlock<Real>& points, Real* samples) {
    const Window<Real> window = slabs;
    const PointBlock<Real> block = points;
    // Where one store writes a whole cell, saving stores is not worth the branches that it takes.
    if constexpr (kVectorCells == 1 && kWidth > 1 && kVectorBytes < 64) {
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
  static constexpr size_t kFreeRegisters = kVectorBytes == 64 ? 30 : 14;
  static constexpr size_t kParts = (kVectors + kFreeRegisters - 1) / kFreeRegisters;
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
            block.column_weights + (kVectorCells > 1 ? p * kWeightPitch<Real> : p) - shift};
  }

  static FEEDLINE_INLINE V ColumnWeight(const Point& point, size_t vector) {
    if constexpr (kVectorCells > 1) {
      return LoadRepeated<kCell>(point.column_weights + vector * kVectorCells);
    } else {
      return Splat(point.column_weights[vector / kCellVectors * kBlock]);
    }
  }

  // Calls visit(Opaque(row), weight) for each row that the point reaches.
  template <typename Visit>
  static FEEDLINE_INLINE void EachRow(const Window<Real>& window, const Point& point, Visit visit) {
    const size_t end = window.end_slab, taps = window.row_taps, pitch = window.row_pitch;
    if (kVectors <= 3 && taps == 1 && window.first_slab == 0 && end == kWidth) {
      // Short rows, where a loop would cost as much as its body.
      FEEDLINE_UNROLL
      for (size_t s = 0; s < kWidth; ++s) {
        visit(window.slabs[s] + point.offset, Splat(point.slab_weights[s * kBlock]));
      }
      return;
    }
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
    uint64_t cells[kBlock + 2];  // the row above the column, so that they ascend
    for (size_t p = 0; p < count; ++p) {
      sources[p] = {samples + block.samples[p] * kCell, p - columns[p] * kBlock};
      cells[p] = uint64_t{rows[p]} << 32 | columns[p];
    }
    cells[count] = cells[count + 1] = INT64_MAX;
    // Points [begin, end) reach `cell`. They move on two at a time, which seldom has to branch.
    uint64_t cell = 0;
    for (size_t begin = 0, end = 0; begin < count; ++cell) {
      if (begin == end) cell = cells[begin];
      do {
        __builtin_prefetch(samples + block.samples[end + kLookAhead - 2] * kCell);
        __builtin_prefetch(samples + block.samples[end + kLookAhead - 1] * kCell);
        end += (cells[end] <= cell) + (cells[end + 1] <= cell);
      } while (cells[end] <= cell);
      const size_t column = static_cast<uint32_t>(cell);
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
      const auto spent = [&](size_t p) { return cells[p] + (kWidth - 1) <= cell; };
      do {
        begin += spent(begin) + spent(begin + 1);
      } while (spent(begin));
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
