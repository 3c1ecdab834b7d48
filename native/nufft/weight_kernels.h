// The interpolation weights, from the kernel's polynomials.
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

}  // namespace
}  // namespace feedline::nufft
