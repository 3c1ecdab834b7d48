// Moving values between lines of one coil, cells of several, and the elements of an FFT's buffer.
#pragma once

#include "nufft/fft_kernels.h"

namespace feedline::nufft {
namespace {

// The even or the odd runs of kRun lanes, from each of two vectors in turn.
template <typename Real, size_t kRun, size_t kPart>
struct Alternate {
  static constexpr int Source(size_t lane) {
    return (lane & ~kRun) + kPart * kRun + (lane & kRun ? kLanes<Real> : 0);
  }
};

// Transposes a square of complex numbers.
template <typename Real, size_t kStep = 1>
FEEDLINE_INLINE void Transpose(Vector<Real> (&rows)[kLanes<Real> / 2]) {
  if constexpr (kStep < kLanes<Real> / 2) {
    FEEDLINE_UNROLL
    for (size_t i = 0; i < kLanes<Real> / 2; ++i) {
      if (i & kStep) continue;
      const auto a = rows[i], b = rows[i + kStep];
      rows[i] = Shuffle<Real, Alternate<Real, 2 * kStep, 0>>(a, b);
      rows[i + kStep] = Shuffle<Real, Alternate<Real, 2 * kStep, 1>>(a, b);
    }
    Transpose<Real, 2 * kStep>(rows);
  }
}

// The square whose rows begin at row(0), row(1), ..., transposed.
template <typename Real, typename Row>
FEEDLINE_INLINE void LoadTransposed(Row row, Vector<Real> (&columns)[kLanes<Real> / 2]) {
  FEEDLINE_UNROLL
  for (size_t i = 0; i < kLanes<Real> / 2; ++i) columns[i] = Load(row(i));
  Transpose<Real>(columns);
}

// Copies between `count` cells and a line for each of their coils.
template <typename Real, size_t kCoils, bool kToCells>
void Restack(Real* const* coils, size_t count, Real* cells) {
  constexpr size_t kSide = kLanes<Real> / 2, kCell = 2 * kCoils;
  Real* lines[kCoils];
  FEEDLINE_UNROLL
  for (size_t coil = 0; coil < kCoils; ++coil) lines[coil] = coils[coil];
  size_t first = 0;
  if constexpr (kCoils >= kSide) {
    for (; first + kSide <= count; first += kSide) {
      FEEDLINE_UNROLL
      for (size_t coil = 0; coil < kCoils; coil += kSide) {
        const auto line = [&](size_t i) { return lines[coil + i] + 2 * first; };
        const auto cell = [&](size_t i) { return cells + (first + i) * kCell + 2 * coil; };
        Vector<Real> square[kSide];
        LoadTransposed<Real>([&](size_t i) { return kToCells ? line(i) : cell(i); }, square);
        FEEDLINE_UNROLL
        for (size_t i = 0; i < kSide; ++i) Store(square[i], kToCells ? cell(i) : line(i));
      }
    }
  }
  for (; first < count; ++first) {
    FEEDLINE_UNROLL
    for (size_t coil = 0; coil < kCoils; ++coil) {
      Real *const line = lines[coil] + 2 * first, *const cell = cells + first * kCell + 2 * coil;
      std::memcpy(kToCells ? cell : line, kToCells ? line : cell, 2 * sizeof(Real));
    }
  }
}

template <typename Real>
FEEDLINE_INLINE Element<Real> FromPairs(Vector<Real> a, Vector<Real> b) {
  return {Shuffle<Real, Split<Real, 0>>(a, b), Shuffle<Real, Split<Real, 1>>(a, b)};
}

template <size_t kHalf, typename Real>
FEEDLINE_INLINE Vector<Real> ToPairs(const Element<Real>& z) {
  return Shuffle<Real, Join<Real, kHalf>>(z.re, z.im);
}

// Lines of one coil are contiguous.
template <typename Real, size_t kCoils>
void LoadLines(const Lines<Real>& lines, size_t first, size_t count, Real* buffer) {
  constexpr size_t kN = kLanes<Real>, kCell = 2 * kCoils, kSide = kN / 2;
  const Lines<Real> from = lines;
  size_t at = first * from.stride;
  for (; kCoils == 1 && count >= kSide; count -= kSide, at += kN) {
    Vector<Real> a[kSide], b[kSide];
    LoadTransposed<Real>([&](size_t i) { return from.start[i] + at; }, a);
    LoadTransposed<Real>([&](size_t i) { return from.start[kSide + i] + at; }, b);
    FEEDLINE_UNROLL
    for (size_t i = 0; i < kSide; ++i, buffer += 2 * kN) FromPairs<Real>(a[i], b[i]).Put(buffer);
  }
  for (; count > 0; --count, at += from.stride, buffer += 2 * kN) {
    if constexpr (kCell >= kN) {
      FromPairs<Real>(Load(from.start[0] + at), Load(from.start[kN / kCell] + at + kN % kCell))
          .Put(buffer);
    } else {
      FromPairs<Real>(Gather<kCell>(from.start, at), Gather<kCell>(from.start + kN / kCell, at))
          .Put(buffer);
    }
  }
}

template <typename Real, size_t kCoils>
void StoreLines(const Real* buffer, const uint32_t* places, size_t count,
                const Lines<Real>& lines) {
  constexpr size_t kN = kLanes<Real>, kCell = 2 * kCoils, kSide = kN / 2;
  const Lines<Real> to = lines;
  size_t i = 0, at = 0;
  for (; kCoils == 1 && i + kSide <= count; i += kSide, at += kN) {
    Vector<Real> a[kSide], b[kSide];
    FEEDLINE_UNROLL
    for (size_t j = 0; j < kSide; ++j) {
      const auto z = Element<Real>::At(buffer + places[i + j] * (2 * kN));
      a[j] = ToPairs<0>(z), b[j] = ToPairs<1>(z);
    }
    Transpose<Real>(a);
    Transpose<Real>(b);
    FEEDLINE_UNROLL
    for (size_t j = 0; j < kSide; ++j) {
      Store(a[j], to.start[j] + at);
      Store(b[j], to.start[kSide + j] + at);
    }
  }
  for (; i < count; ++i, at += to.stride) {
    const auto z = Element<Real>::At(buffer + places[i] * (2 * kN));
    if constexpr (kCell >= kN) {
      Store(ToPairs<0>(z), to.start[0] + at);
      Store(ToPairs<1>(z), to.start[kN / kCell] + at + kN % kCell);
    } else {
      Scatter<kCell, kN / kCell>(ToPairs<0>(z), to.start, at);
      Scatter<kCell, kN / kCell>(ToPairs<1>(z), to.start + kN / kCell, at);
    }
  }
}

}  // namespace
}  // namespace feedline::nufft
