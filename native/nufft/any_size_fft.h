// The passes that sizes other than a NUFFT's need: any prime radix, and passes without twiddles.
#pragma once

#include "nufft/fft_kernels.h"
#include "nufft/line_kernels.h"

namespace feedline::nufft {
namespace {

template <size_t kRadix, typename Real>
void PlainPass(const FftPass<Real>& pass, Real* data, size_t elements, Prefetch& shared) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  const size_t stride = pass.length / kRadix * kStep;
  Prefetch ahead = shared;
  for (Real* const end = data + elements * kStep; data != end; data += kRadix * stride) {
    for (size_t at = 0; at < stride; at += kStep) {
      Butterfly<kRadix, false>(data + at, stride, pass.twiddles, ahead);
    }
  }
  shared = ahead;
}

// totals[k] += the sum over j of terms[j] * roots[j][k]
template <size_t kCount, typename Real>
FEEDLINE_INLINE void AddProducts(const Element<Real>* terms, const Real* roots, size_t half,
                                 Element<Real> (&totals)[kCount]) {
  for (const Element<Real>* const end = terms + half; terms != end; ++terms, roots += half) {
    const Element<Real> term = *terms;
    FEEDLINE_UNROLL
    for (size_t k = 0; k < kCount; ++k) totals[k] = totals[k] + term * roots[k];
  }
}

// Frequencies k and radix - k, for kCount values of k from `first` + 1 on. They share a cosine
// series of the inputs' sums and a sine series of their differences.
template <size_t kCount, typename Real>
FEEDLINE_INLINE void FrequencyPairs(const Element<Real>& zeroth, const Element<Real>* sums,
                                    const Element<Real>* differences, const Real* roots,
                                    size_t half, size_t first, Real* data, size_t stride) {
  Real* const low = data + (first + 1) * stride;
  Real* const high = data + (2 * half - first) * stride;
  Element<Real> totals[kCount];
  FEEDLINE_UNROLL
  for (size_t k = 0; k < kCount; ++k) totals[k] = zeroth;
  AddProducts(sums, roots + first, half, totals);
  // Both series at once would not fit the registers.
  FEEDLINE_UNROLL
  for (size_t k = 0; k < kCount; ++k) {
    totals[k].Put(low + k * stride);
    totals[k] = Element<Real>{};
  }
  AddProducts(differences, roots + half * half + first, half, totals);
  FEEDLINE_UNROLL
  for (size_t k = 0; k < kCount; ++k) {
    const auto even = Element<Real>::At(low + k * stride);
    even.MinusI(totals[k]).Put(low + k * stride);
    even.PlusI(totals[k]).Put(high - k * stride);
  }
}

// kRadix is the pass's radix, or 0 for any from 11 up.
template <size_t kRadix, typename Real>
void OddPass(const LinePass<Real>& pass, Real* data, size_t elements, Prefetch& shared) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  const size_t radix = kRadix ? kRadix : pass.radix, half = radix / 2;
  const size_t stride = pass.length / radix * kStep;
  const Real* const roots = pass.roots;
  Prefetch ahead = shared;
  Element<Real> sums[(kRadix ? kRadix : kMaxRadix) / 2];
  Element<Real> differences[(kRadix ? kRadix : kMaxRadix) / 2];
  for (Real* const end = data + elements * kStep; data != end; data += radix * stride) {
    const Real* twiddles = pass.twiddles;
    for (Real* at = data; at != data + stride; at += kStep) {
      const auto zeroth = Element<Real>::At(at);
      auto total = zeroth;
      for (size_t j = 0; j < half; ++j) {
        Fetch<1>(ahead);
        const auto a = Element<Real>::At(at + (j + 1) * stride);
        const auto b = Element<Real>::At(at + (radix - 1 - j) * stride);
        sums[j] = a + b;
        differences[j] = a - b;
        total = total + sums[j];
      }
      total.Put(at);
      if constexpr (kRadix != 0) {
        FrequencyPairs<kRadix / 2>(zeroth, sums, differences, roots, half, 0, at, stride);
      } else {
        // Five or six pairs at a time keep the multipliers busy. The last five may repeat a few.
        size_t first = 0;
        for (; first + 6 <= half && (half - first) % 5 != 0; first += 6) {
          FrequencyPairs<6>(zeroth, sums, differences, roots, half, first, at, stride);
        }
        for (; first < half; first += 5) {
          const size_t from = first + 5 <= half ? first : half - 5;
          FrequencyPairs<5>(zeroth, sums, differences, roots, half, from, at, stride);
        }
      }
      for (size_t q = 1; twiddles != nullptr && q < radix; ++q, twiddles += 2) {
        Element<Real>::At(at + q * stride).Times(twiddles[0], twiddles[1]).Put(at + q * stride);
      }
    }
  }
  shared = ahead;
}

template <size_t kRadix, typename Real>
void SmallPass(const FftPass<Real>& pass, Real* data, size_t elements, Prefetch& ahead) {
  if (pass.twiddles == nullptr) return PlainPass<kRadix>(pass, data, elements, ahead);
  RadixPass<kRadix>(pass, data, elements, ahead);
}

template <typename Real>
void AnyPass(const LinePass<Real>& pass, Real* data, size_t elements, Prefetch& ahead) {
  switch (pass.radix) {
    case 2:
      return SmallPass<2>(pass, data, elements, ahead);
    case 3:
      return SmallPass<3>(pass, data, elements, ahead);
    case 4:
      return SmallPass<4>(pass, data, elements, ahead);
    case 5:
      return SmallPass<5>(pass, data, elements, ahead);
    case 6:
      return SmallPass<6>(pass, data, elements, ahead);
    case 7:
      return OddPass<7>(pass, data, elements, ahead);
    case 8:
      return SmallPass<8>(pass, data, elements, ahead);
    case 10:
      return SmallPass<10>(pass, data, elements, ahead);
    default:
      return OddPass<0>(pass, data, elements, ahead);
  }
}

template <typename Real>
void AnySizeFft(const LinePass<Real>* passes, size_t count, Real* buffer, Prefetch ahead) {
  if (count > 0) Passes<AnyPass<Real>>(passes, count, buffer, ahead);
}

}  // namespace
}  // namespace feedline::nufft
