// What interpolation and spreading share. A point's taps along a row are one run of vectors.
#pragma once

#include "nufft/vector.h"

namespace feedline::nufft {
namespace {

// The size of the fewest equal parts of `count` that are at most `most`.
constexpr size_t EvenPart(size_t count, size_t most) {
  const size_t parts = (count + most - 1) / most;
  return (count + parts - 1) / parts;
}

template <typename Real, size_t kCoils, size_t kWidth>
struct Taps {
  using V = Vector<Real>;
  static constexpr size_t kN = kLanes<Real>, kCell = 2 * kCoils;
  static constexpr size_t kVectorCells = kCell < kN ? kN / kCell : 1;
  static constexpr size_t kCellVectors = kCell > kN ? kCell / kN : 1;
  // In a run that starts at the point's first cell.
  static constexpr size_t kVectors = (kWidth * kCell + kN - 1) / kN;

  // A sample's values, for one vector of a run.
  static FEEDLINE_INLINE V Sample(Real* cell, size_t vector) {
    if constexpr (kVectorCells > 1) {
      return Gather<kCell, 0>(&cell, 0);
    } else {
      return Load(cell + vector % kCellVectors * kN);
    }
  }

  // Point p's weights, for one vector of the run that starts at its `tap`. That may be negative
  // where a vector holds several cells.
  static FEEDLINE_INLINE V ColumnWeight(const PointBlock<Real>& block, size_t p, size_t vector,
                                        ptrdiff_t tap = 0) {
    if constexpr (kVectorCells > 1) {
      return LoadRepeated<kCell>(block.column_weights + p * kWeightPitch<Real> + tap +
                                 vector * kVectorCells);
    } else {
      return Splat(block.column_weights[(tap + vector / kCellVectors) * kBlock + p]);
    }
  }
};

}  // namespace
}  // namespace feedline::nufft
