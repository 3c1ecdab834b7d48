#pragma once

#include <array>
#include <vector>

#include "nufft/axis.h"

namespace feedline::nufft {

// The grid's axes. An image of fewer than three has a single row, and then a single column.
enum AxisName { kRow, kColumn, kSlab };

// A trajectory, sorted by slab, row and column. Points of one cell keep their order.
template <typename Real>
struct Points {
  // More than kBlock points in one cell, whose sum needs care.
  struct Crowd {
    uint32_t begin, end;
  };

  // `om` is [count][axes.size()], in radians.
  Points(Span<const double> om, Span<const AxisSpec> axes);

  size_t count;
  std::vector<uint32_t> samples;  // each point's place in the caller's order
  // By AxisName, and empty for an axis that the image lacks: the first cell that each point
  // reaches (not kept for slabs), and the argument of the kernel's polynomials.
  std::array<std::vector<uint32_t>, 3> cells;
  std::array<std::vector<Real>, 3> offsets;
  std::vector<uint32_t> slab_starts;  // each slab's first point, and then `count`
  std::vector<Crowd> crowds;
};

}  // namespace feedline::nufft
