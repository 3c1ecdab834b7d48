// The element-wise loops, and the table of all the kernels for one instruction set.
#pragma once

#include <type_traits>

#include "nufft/interpolate_kernels.h"
#include "nufft/pass_kernels.h"
#include "nufft/spread_kernels.h"
#include "nufft/weight_kernels.h"

namespace feedline::nufft {
namespace {

template <size_t kPart>
struct RepeatPart {
  static constexpr int Source(size_t lane) { return lane / 2 * 2 + kPart; }
};

// to (+)= from * (map or its conjugate) * scales * scale
template <typename Real, int kSign>
FEEDLINE_INLINE void Modulate(const Real* from, const Real* map, const Real* scales, Real scale,
                              size_t pixels, bool add, Real* to) {
  Vector<Real> signs{};
  for (size_t lane = 0; lane < kLanes<Real>; ++lane) signs[lane] = lane % 2 ? kSign : -kSign;
  size_t i = 0;
  for (; i + kLanes<Real> <= 2 * pixels; i += kLanes<Real>) {
    // The processor's own prefetcher does not follow the short lines of many coils in turn.
    __builtin_prefetch((kSign > 0 ? from : to) + i + 2048 / sizeof(Real));
    auto z = Load(from + i) * (Load(scales + i) * scale);
    if (map != nullptr) {
      const auto m = Load(map + i);
      z = z * Shuffle<Real, RepeatPart<0>>(m, m) +
          Shuffle<Real, Swap<1>>(z, z) * (Shuffle<Real, RepeatPart<1>>(m, m) * signs);
    }
    Store(add ? Load(to + i) + z : z, to + i);
  }
  for (; i < 2 * pixels; i += 2) {
    const Real re = from[i] * (scales[i] * scale), im = from[i + 1] * (scales[i] * scale);
    const Real c = map ? map[i] : 1, s = map ? kSign * map[i + 1] : 0;
    to[i] = (add ? to[i] : 0) + (re * c - im * s);
    to[i + 1] = (add ? to[i + 1] : 0) + (im * c + re * s);
  }
}

template <typename Real>
void Shade(const Real* from, const Real* map, const Real* scales, Real scale, size_t pixels,
           Real* to) {
  Modulate<Real, 1>(from, map, scales, scale, pixels, false, to);
}

template <typename Real>
void Unshade(const Real* from, const Real* map, const Real* scales, Real scale, size_t pixels,
             bool add, Real* to) {
  Modulate<Real, -1>(from, map, scales, scale, pixels, add, to);
}

template <typename Real>
void Add(const Real* __restrict from, size_t reals, Real* __restrict to) {
  for (size_t i = 0; i < reals; ++i) to[i] += from[i];
}

template <typename Real, size_t kCoils>
void ScaleCells(const Real* factors, size_t count, Real* cells) {
  constexpr size_t kN = kLanes<Real>, kCell = 2 * kCoils;
  size_t i = 0;
  for (; i + kN <= count; i += kCell < kN ? kN / kCell : 1) {
    const auto factor = LoadRepeated<kCell>(factors + i);
    FEEDLINE_UNROLL
    for (size_t k = 0; k < kCell; k += kN) {
      Store(Load(cells + i * kCell + k) * factor, cells + i * kCell + k);
    }
  }
  for (i *= kCell; i < count * kCell; ++i) cells[i] *= factors[i / kCell];
}

template <typename Real, size_t kOrder, size_t... kWidths>
constexpr void FillOrders(Kernels<Real>& table, std::index_sequence<kWidths...> widths) {
  constexpr size_t kCoils = size_t{1} << kOrder;
  table.load[kOrder] = LoadLines<Real, kCoils>;
  table.store[kOrder] = StoreLines<Real, kCoils>;
  if constexpr (kVectorBytes < 64 || 2 * kCoils == kLanes<Real>) {
    table.to_cells[kOrder] = Restack<Real, kCoils, true>;
    table.from_cells[kOrder] = Restack<Real, kCoils, false>;
    table.scale_cells[kOrder] = ScaleCells<Real, kCoils>;
    ((table.interpolate[kOrder][kWidths] = Interpolator<Real, kCoils, kWidths>::Run), ...);
    ((table.spread[kOrder][kWidths] = Spread<Real, kCoils, kWidths>), ...);
  }
  if constexpr (kCoils < kLanes<Real>) FillOrders<Real, kOrder + 1>(table, widths);
}

template <typename Real, size_t... kWidths>
constexpr Kernels<Real> MakeKernels(std::index_sequence<kWidths...> widths) {
  Kernels<Real> table{};
  table.lanes = kLanes<Real>;
  table.fft = Fft<Real>;
  table.first_pass = FirstPass<Real>;
  table.last_pass = LastPass<Real>;
  ((table.weights_by_tap[kWidths] = WeightsByTap<Real, kWidths>), ...);
  if constexpr (kVectorBytes < 64) {
    ((table.weights_by_point[kWidths] = WeightsByPoint<Real, kWidths>), ...);
  }
  table.shade = Shade<Real>;
  table.unshade = Unshade<Real>;
  table.add = Add<Real>;
  FillOrders<Real, 0>(table, widths);
  return table;
}

// Odd widths above 8 would gain little, and take long to compile.
template <typename Real>
using Widths = std::conditional_t<kMaxWidth<Real> == 8, std::index_sequence<1, 2, 3, 4, 5, 6, 7, 8>,
                                  std::index_sequence<1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16>>;

template <typename Real>
constexpr Kernels<Real> kKernels = MakeKernels<Real>(Widths<Real>());

}  // namespace
}  // namespace feedline::nufft
