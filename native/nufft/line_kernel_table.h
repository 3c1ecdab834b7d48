// The loops that move lines into and out of the vector lanes, and the table of the line kernels.
#pragma once

#include "nufft/any_size_fft.h"

#if FEEDLINE_VECTOR_BYTES > 16
#include <immintrin.h>
#endif

namespace feedline::nufft {
namespace {

// Shuffles are cheap within 16 bytes, and loads can place such parts at no cost.
template <typename Real>
constexpr size_t kPart = 16 / sizeof(Real);

// 16 bytes from each of rows[0], rows[kPart], rows[2 * kPart], ...
template <typename Real>
FEEDLINE_INLINE Vector<Real> LoadParts(const Real* const* rows, size_t offset) {
#if FEEDLINE_VECTOR_BYTES == 16
  return Load(rows[0] + offset);
#else
  const auto part = [&](size_t i) __attribute__((always_inline)) {
    return _mm_loadu_ps(reinterpret_cast<const float*>(rows[i * kPart<Real>] + offset));
  };
#if FEEDLINE_VECTOR_BYTES == 32
  return reinterpret_cast<Vector<Real>>(_mm256_set_m128(part(1), part(0)));
#else
  const __m512 low = _mm512_insertf32x4(_mm512_zextps128_ps512(part(0)), part(1), 1);
  return reinterpret_cast<Vector<Real>>(
      _mm512_insertf32x4(_mm512_insertf32x4(low, part(2), 2), part(3), 3));
#endif
#endif
}

// Lane i of columns[j] is rows[i][offset + j].
template <typename Real>
FEEDLINE_INLINE void LoadColumns(const Real* const* rows, size_t offset,
                                 Vector<Real> (&columns)[kPart<Real>]) {
  using Even = Split<Real, 0>;
  using Odd = Split<Real, 1>;
  const auto a = LoadParts(rows, offset), b = LoadParts(rows + 1, offset);
  const auto even = Shuffle<Real, Even>(a, b), odd = Shuffle<Real, Odd>(a, b);
  if constexpr (kPart<Real> == 2) {
    columns[0] = even, columns[1] = odd;
  } else {
    const auto c = LoadParts(rows + 2, offset), d = LoadParts(rows + 3, offset);
    const auto next_even = Shuffle<Real, Even>(c, d), next_odd = Shuffle<Real, Odd>(c, d);
    columns[0] = Shuffle<Real, Even>(even, next_even);
    columns[1] = Shuffle<Real, Even>(odd, next_odd);
    columns[2] = Shuffle<Real, Odd>(even, next_even);
    columns[3] = Shuffle<Real, Odd>(odd, next_odd);
  }
}

// Calls visit(j, column) for the first kColumns columns of one row for each lane.
template <size_t kColumns, typename Real, typename Visit>
FEEDLINE_INLINE void EachColumn(const Real* const* rows, size_t offset, Visit visit) {
  FEEDLINE_UNROLL
  for (size_t first = 0; first < kColumns; first += kPart<Real>) {
    Vector<Real> columns[kPart<Real>];
    LoadColumns(rows, offset + first, columns);
    FEEDLINE_UNROLL
    for (size_t j = 0; j < kPart<Real>; ++j) visit(first + j, columns[j]);
  }
}

// Calls visit(i, element) with the i-th complex number of each line.
template <typename Real, typename Visit>
FEEDLINE_INLINE void EachElement(const Lines<Real>& lines, size_t count, Visit visit) {
  constexpr size_t kEach = kPart<Real> / 2;
  const Lines<Real> from = lines;
  size_t i = 0;
  for (; i + kEach <= count; i += kEach) {
    Vector<Real> columns[kPart<Real>];
    LoadColumns<Real>(from.start, 2 * i, columns);
    FEEDLINE_UNROLL
    for (size_t j = 0; j < kEach; ++j)
      visit(i + j, Element<Real>{columns[2 * j], columns[2 * j + 1]});
  }
  if (i == count) return;
  Element<Real> last{};
  for (size_t lane = 0; lane < kLanes<Real>; ++lane) {
    last.re[lane] = lines.start[lane][2 * i];
    last.im[lane] = lines.start[lane][2 * i + 1];
  }
  visit(i, last);
}

template <typename Real>
void LoadAcross(const Lines<Real>& from, size_t count, const Real* factors, const uint32_t* places,
                Real* buffer) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  if (factors == nullptr) {
    return EachElement(
        from, count, [=](size_t i, const Element<Real>& z) { z.Put(buffer + places[i] * kStep); });
  }
  EachElement(from, count, [=](size_t i, const Element<Real>& z) {
    const auto w = Element<Real>::At(factors + i * kStep);
    Element<Real>{z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re}.Put(buffer +
                                                                            places[i] * kStep);
  });
}

template <typename Real>
void Accumulate(const Real* buffer, const uint32_t* places, const Lines<Real>& maps, size_t count,
                Real* sums) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  EachElement(maps, count, [=](size_t i, const Element<Real>& map) {
    const auto z = Element<Real>::At(buffer + places[i] * kStep);
    const auto sum = Element<Real>::At(sums + i * kStep);
    Element<Real>{sum.re + z.re * map.re + z.im * map.im, sum.im + z.im * map.re - z.re * map.im}
        .Put(sums + i * kStep);
  });
}

template <typename Real>
void StoreAcross(const Real* buffer, const uint32_t* places, size_t count,
                 const Lines<Real>& lines) {
  constexpr size_t kN = kLanes<Real>;
  const Lines<Real> to = lines;
  size_t i = 0;
  for (; i + kN / 2 <= count; i += kN / 2) {
    const Real* rows[kN];
    FEEDLINE_UNROLL
    for (size_t j = 0; j < kN; ++j) rows[j] = buffer + places[i + j / 2] * (2 * kN) + j % 2 * kN;
    EachColumn<kN>(rows, 0,
                   [&](size_t lane, Vector<Real> run) { Store(run, to.start[lane] + 2 * i); });
  }
  for (; i < count; ++i) {
    const Real* const z = buffer + places[i] * (2 * kN);
    for (size_t lane = 0; lane < kN; ++lane) {
      lines.start[lane][2 * i] = z[lane];
      lines.start[lane][2 * i + 1] = z[kN + lane];
    }
  }
}

template <typename Real>
void ToBlocks(const Real* buffer, const uint32_t* places, size_t blocks, const Lines<Real>& to) {
  constexpr size_t kN = kLanes<Real>;
  for (size_t block = 0; block < blocks; ++block, places += kN) {
    const Real* rows[kN];
    FEEDLINE_UNROLL
    for (size_t j = 0; j < kN; ++j) rows[j] = buffer + places[j] * (2 * kN);
    const size_t at = block * to.stride;
    EachColumn<2 * kN>(rows, 0, [&](size_t j, Vector<Real> column) {
      Store(column, to.start[j % kN] + at + j / kN * kN);
    });
  }
}

template <typename Real>
void FromBlocks(const Lines<Real>& lines, size_t blocks, const uint32_t* places, Real* buffer) {
  constexpr size_t kN = kLanes<Real>;
  const Lines<Real> from = lines;
  for (size_t block = 0; block < blocks; ++block, places += kN) {
    EachColumn<2 * kN, Real>(from.start, block * from.stride, [=](size_t j, Vector<Real> column) {
      Store(column, buffer + places[j % kN] * (2 * kN) + j / kN * kN);
    });
  }
}

// Unlike Join and Split, these keep the lanes in order.
template <typename Real, size_t kHalf>
struct Interleave {
  static constexpr int Source(size_t lane) {
    return (kHalf * kLanes<Real> + lane) / 2 + lane % 2 * kLanes<Real>;
  }
};

template <size_t kFirst>
struct EveryOther {
  static constexpr int Source(size_t lane) { return 2 * lane + kFirst; }
};

template <typename Real>
void Take(const Real* block, const SamplePlace* runs, size_t count, const Real* weights,
          Real* samples) {
  for (const SamplePlace* const end = runs + count; runs != end; ++runs) {
    auto z = Element<Real>::At(block + runs->after);
    if (weights != nullptr) {
      const auto weight = Load(weights + runs->sample);
      z = Element<Real>{z.re * weight, z.im * weight};
    }
    Real* const to = samples + size_t{2} * runs->sample;
    Store(Shuffle<Real, Interleave<Real, 0>>(z.re, z.im), to);
    Store(Shuffle<Real, Interleave<Real, 1>>(z.re, z.im), to + kLanes<Real>);
  }
}

template <typename Real>
void Put(const Real* samples, const SamplePlace* runs, size_t count, Real* block) {
  for (const SamplePlace* const end = runs + count; runs != end; ++runs) {
    const Real* const from = samples + size_t{2} * runs->sample;
    const auto a = Load(from), b = Load(from + kLanes<Real>);
    Element<Real>{Shuffle<Real, EveryOther<0>>(a, b), Shuffle<Real, EveryOther<1>>(a, b)}.Put(
        block + runs->before);
  }
}

template <typename Real>
void Scale(const Real* from, const uint32_t* from_places, const Real* factors, size_t count,
           const uint32_t* to_places, Real* to) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  for (size_t i = 0; i < count; ++i) {
    (Element<Real>::At(from + from_places[i] * kStep) * factors[i]).Put(to + to_places[i] * kStep);
  }
}

template <typename Real>
void Multiply(const Real* from, const uint32_t* from_places, const Real* factors, size_t count,
              const uint32_t* to_places, Real* to) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  for (size_t i = 0; i < count; ++i) {
    const auto z = Element<Real>::At(from + from_places[i] * kStep);
    z.Times(factors[2 * i], factors[2 * i + 1]).Put(to + to_places[i] * kStep);
  }
}

template <typename Real>
void AddSquares(const Real* buffer, size_t count, Real* sums) {
  for (size_t i = 0; i < count; ++i, sums += kLanes<Real>) {
    const auto z = Element<Real>::At(buffer + i * 2 * kLanes<Real>);
    Store(Load(sums) + z.re * z.re + z.im * z.im, sums);
  }
}

template <typename Real>
void Copy(const Real* from, size_t from_stride, size_t count, Real* to, size_t to_stride) {
  for (size_t i = 0; i < count; ++i)
    Element<Real>::At(from + i * from_stride).Put(to + i * to_stride);
}

template <typename Real>
constexpr LineKernels<Real> kLineKernels{
    kLanes<Real>,   AnySizeFft<Real>, LoadAcross<Real>, Accumulate<Real>, StoreAcross<Real>,
    ToBlocks<Real>, FromBlocks<Real>, Take<Real>,       Put<Real>,        Scale<Real>,
    Multiply<Real>, AddSquares<Real>, Copy<Real>};

}  // namespace
}  // namespace feedline::nufft
