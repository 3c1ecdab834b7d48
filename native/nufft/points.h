#pragma once

#include <array>
#include <vector>

#include "nufft/arena.h"
#include "nufft/axis.h"

namespace feedline::nufft {

// The grid's axes. An image of fewer than three has a single row, and then a single column.
enum AxisName { kRow, kColumn, kSlab };

// A trajectory, sorted by slab, row and column. Points of one cell keep their order.
template <typename Real>
class Points {
 public:
  // More than kCrowd points in one cell, whose sum needs care.
  struct Crowd {
    uint32_t begin, end;
  };
  static constexpr size_t kCrowd = 32;

  // The sizes of the constructor's `storage`, which must outlive the points, and `scratch`.
  static std::array<size_t, 2> Bytes(size_t count, size_t ndim);

  // `om` is [count][axes.size()], in radians.
  Points(Span<const double> om, Span<const AxisSpec> axes, Span<uint8_t> storage,
         Span<uint8_t> scratch, size_t threads);

  size_t count;
  uint32_t* samples = nullptr;  // each point's place in the caller's order
  // By AxisName, and null for an axis that the image lacks: the first cell that each point reaches
  // (not kept for slabs), and the argument of the kernel's polynomials.
  std::array<uint32_t*, 3> cells{};
  std::array<Real*, 3> offsets{};
  std::vector<uint32_t> slab_starts;  // each slab's first point, and then `count`
  std::vector<Crowd> crowds;

 private:
  Points(size_t points, size_t ndim, Arena& arena);
  template <size_t kAxes>
  void Sort(Span<const double> om, Span<const AxisSpec> axes, Arena scratch, size_t threads);
  void FindCrowds();
};

}  // namespace feedline::nufft
