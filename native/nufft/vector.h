// Portable vectors of FEEDLINE_VECTOR_BYTES bytes.
//
// This header and those built on it are compiled once for each instruction set. They have internal
// linkage and call no inline function of the standard library, so that the linker cannot hand one
// set's code to a processor without it.
#pragma once

#include <cstring>
#include <utility>

#include "nufft/kernels.h"

#if FEEDLINE_VECTOR_BYTES == 32
#include <immintrin.h>
#endif

#define FEEDLINE_INLINE inline __attribute__((always_inline))
// For a loop that needs all the registers to itself.
#define FEEDLINE_NOINLINE __attribute__((noinline))
#define FEEDLINE_UNROLL _Pragma("GCC unroll 16")

namespace feedline::nufft {
namespace {

constexpr size_t kVectorBytes = FEEDLINE_VECTOR_BYTES;

template <typename Real>
struct VectorOf;
template <>
struct VectorOf<float> {
  typedef float Type __attribute__((vector_size(kVectorBytes)));
  typedef int32_t Mask __attribute__((vector_size(kVectorBytes)));
};
template <>
struct VectorOf<double> {
  typedef double Type __attribute__((vector_size(kVectorBytes)));
  typedef int64_t Mask __attribute__((vector_size(kVectorBytes)));
};

template <typename Real>
using Vector = typename VectorOf<Real>::Type;
template <typename Real>
constexpr size_t kLanes = kVectorBytes / sizeof(Real);

template <typename Real>
FEEDLINE_INLINE Vector<Real> Load(const Real* from) {
  Vector<Real> value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename Real>
FEEDLINE_INLINE void Store(Vector<Real> value, Real* to) {
  std::memcpy(to, &value, sizeof value);
}

// Hides where an address came from. Else the compiler works out a dozen of them early, and has to
// spill them.
template <typename T>
FEEDLINE_INLINE T Opaque(T address) {
  asm("" : "+r"(address));
  return address;
}

template <typename Real>
FEEDLINE_INLINE Vector<Real> Splat(Real value) {
  return value - Vector<Real>{};
}

template <typename Real, typename Pattern, size_t... kLane>
FEEDLINE_INLINE Vector<Real> ShuffleLanes(Vector<Real> a, Vector<Real> b,
                                          std::index_sequence<kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::Source(kLane)...);
#else
  return __builtin_shuffle(a, b, typename VectorOf<Real>::Mask{Pattern::Source(kLane)...});
#endif
}

// Lane i of the result is lane Pattern::Source(i) of `a` followed by `b`.
template <typename Real, typename Pattern>
FEEDLINE_INLINE Vector<Real> Shuffle(Vector<Real> a, Vector<Real> b) {
  return ShuffleLanes<Real, Pattern>(a, b, std::make_index_sequence<kLanes<Real>>());
}

template <size_t kDistance>
struct Swap {
  static constexpr int Source(size_t lane) { return lane ^ kDistance; }
};

template <typename Real, size_t kTimes>
struct RepeatEach {
  // From the same 16-byte half that the lane is in.
  static constexpr int Source(size_t lane) {
    constexpr size_t kHalf = 16 / sizeof(Real);
    return lane / kHalf * kHalf + lane / kTimes;
  }
};

// from[0] kTimes over, from[1] kTimes over, ... It reads 16 bytes.
template <size_t kTimes, typename Real>
FEEDLINE_INLINE Vector<Real> LoadRepeated(const Real* from) {
  static_assert(kVectorBytes < 64 || kTimes >= kLanes<Real>);
  if constexpr (kTimes >= kLanes<Real>) return Splat(*from);
#if FEEDLINE_VECTOR_BYTES == 32
  const auto halves =
      reinterpret_cast<Vector<Real>>(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
#else
  const auto halves = Load(from);
#endif
  return Shuffle<Real, RepeatEach<Real, kTimes>>(halves, halves);
}

// Cells that are smaller than a vector move in words of eight bytes.
using Words = Vector<double>;
constexpr size_t kWords = kLanes<double>;

// A vector of the cells at starts[0] + offset, starts[kStep] + offset, ...
template <size_t kCellReals, size_t kStep, typename Real, size_t... kWord>
FEEDLINE_INLINE Vector<Real> GatherWords(Real* const* starts, size_t offset,
                                         std::index_sequence<kWord...>) {
  constexpr size_t kWordReals = 8 / sizeof(Real), kCellWords = kCellReals / kWordReals;
  double words[kWords];
  (std::memcpy(&words[kWord],
               starts[kWord / kCellWords * kStep] + offset + kWord % kCellWords * kWordReals, 8),
   ...);
  return reinterpret_cast<Vector<Real>>(Words{words[kWord]...});
}

template <size_t kCellReals, size_t kStep = 1, typename Real>
FEEDLINE_INLINE Vector<Real> Gather(Real* const* starts, size_t offset) {
  return GatherWords<kCellReals, kStep>(starts, offset, std::make_index_sequence<kWords>());
}

// Writes the first kCells cells of `value` to starts[0] + offset, starts[1] + offset, ...
template <size_t kCellReals, size_t kCells, typename Real>
FEEDLINE_INLINE void Scatter(Vector<Real> value, Real* const* starts, size_t offset) {
  constexpr size_t kWordReals = 8 / sizeof(Real), kCellWords = kCellReals / kWordReals;
  const Words words = reinterpret_cast<Words>(value);
  FEEDLINE_UNROLL
  for (size_t i = 0; i < kCells * kCellWords; ++i) {
    const double word = words[i];
    std::memcpy(starts[i / kCellWords] + offset + i % kCellWords * kWordReals, &word, 8);
  }
}

}  // namespace
}  // namespace feedline::nufft
