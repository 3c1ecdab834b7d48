// The passes of the grid's FFT. Where cells fill vectors, the first pass reads them from their
// lines and the last writes them there, which saves two trips through the buffer.
#pragma once

#include <type_traits>

#include "nufft/cell_kernels.h"

namespace feedline::nufft {
namespace {

// Calls visit(the radix as a constant).
template <typename Visit>
FEEDLINE_INLINE void WithRadix(size_t radix, Visit visit) {
  switch (radix) {
    case 2:
      return visit(std::integral_constant<size_t, 2>());
    case 3:
      return visit(std::integral_constant<size_t, 3>());
    case 4:
      return visit(std::integral_constant<size_t, 4>());
    case 5:
      return visit(std::integral_constant<size_t, 5>());
    case 6:
      return visit(std::integral_constant<size_t, 6>());
    default:
      return visit(std::integral_constant<size_t, 8>());
  }
}

template <typename Real>
void Pass(const FftPass<Real>& pass, Real* data, size_t elements, Prefetch& ahead) {
  WithRadix(pass.radix, [&](auto radix) { RadixPass<radix.value>(pass, data, elements, ahead); });
}

template <typename Real>
void Fft(const FftPass<Real>* passes, size_t count, Real* buffer, size_t elements,
         Prefetch& ahead) {
  if (elements * 2 * kVectorBytes <= kFftCacheBytes) {
    for (size_t i = 0; i < count; ++i) Pass(passes[i], buffer, elements, ahead);
    return;
  }
  for (size_t at = 0; count > 0 && at < elements; at += passes->length) {
    Passes<Pass<Real>>(passes, count, buffer + at * 2 * kLanes<Real>, ahead);
  }
}

template <size_t kRadix, typename Real>
void FirstRadixPass(const FftPass<Real>& pass, const Halves<Real>& lines, const uint32_t* cells,
                    Real* buffer, Prefetch& shared) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  const size_t stride = pass.length / kRadix * kStep;
  const Halves<Real> from = lines;
  const Real* twiddles = pass.twiddles;
  Prefetch ahead = shared;
  for (Real* const end = buffer + stride; buffer != end; buffer += kStep) {
    Fetch<(kRadix + 2) / 3>(ahead);
    Dft<kRadix, Real>(
        [&](size_t q) __attribute__((always_inline)) {
          if (cells[q] == kNoCell) return Element<Real>{};
          const size_t at = cells[q] * from.stride;
          return FromPairs<Real>(Load(from.low + at), Load(from.high + at));
        },
        [&](size_t q, Element<Real> z) __attribute__((always_inline)) {
          if (q > 0) z = z.Times(twiddles[2 * q - 2], twiddles[2 * q - 1]);
          z.Put(buffer + q * stride);
        });
    cells += kRadix, twiddles += 2 * (kRadix - 1);
  }
  shared = ahead;
}

template <typename Real>
void FirstPass(const FftPass<Real>& pass, const Halves<Real>& from, const uint32_t* cells,
               Real* buffer, Prefetch& ahead) {
  WithRadix(pass.radix,
            [&](auto radix) { FirstRadixPass<radix.value>(pass, from, cells, buffer, ahead); });
}

template <size_t kRadix, typename Real>
void LastRadixPass(const Real* buffer, const uint32_t* places, size_t elements,
                   const uint32_t* cells, const Halves<Real>& lines, Prefetch ahead) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  const Halves<Real> to = lines;
  for (const uint32_t* const end = cells + elements; cells != end; cells += kRadix) {
    Fetch<(kRadix + 2) / 3>(ahead);
    const Real* const from = buffer + *places++ * kStep;
    Dft<kRadix, Real>(
        [&](size_t q)
            __attribute__((always_inline)) { return Element<Real>::At(from + q * kStep); },
        [&](size_t q, Element<Real> z) __attribute__((always_inline)) {
          if (cells[q] == kNoCell) return;
          const size_t at = cells[q] * to.stride;
          Store(ToPairs<0>(z), to.low + at);
          Store(ToPairs<1>(z), to.high + at);
        });
  }
}

template <typename Real>
void LastPass(size_t radix, const Real* buffer, const uint32_t* places, size_t elements,
              const uint32_t* cells, const Halves<Real>& to, Prefetch ahead) {
  WithRadix(radix, [&](auto known) {
    LastRadixPass<known.value>(buffer, places, elements, cells, to, ahead);
  });
}

}  // namespace
}  // namespace feedline::nufft
