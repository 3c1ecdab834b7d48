// An FFT with one transform in each vector lane, so that its butterflies need no shuffles.
#pragma once

#include "nufft/vector.h"

namespace feedline::nufft {
namespace {

template <typename Real>
struct Element {
  Vector<Real> re, im;

  static FEEDLINE_INLINE Element At(const Real* from) {
    return {Load(from), Load(from + kLanes<Real>)};
  }
  FEEDLINE_INLINE void Put(Real* to) const {
    Store(re, to);
    Store(im, to + kLanes<Real>);
  }
  FEEDLINE_INLINE Element operator+(const Element& z) const { return {re + z.re, im + z.im}; }
  FEEDLINE_INLINE Element operator-(const Element& z) const { return {re - z.re, im - z.im}; }
  FEEDLINE_INLINE Element operator*(Real factor) const { return {re * factor, im * factor}; }
  FEEDLINE_INLINE Element PlusI(const Element& z) const { return {re - z.im, im + z.re}; }
  FEEDLINE_INLINE Element MinusI(const Element& z) const { return {re + z.im, im - z.re}; }
  FEEDLINE_INLINE Element Times(Real c, Real s) const { return {re * c - im * s, re * s + im * c}; }
};

template <typename Real>
FEEDLINE_INLINE void Dft(Element<Real> (&z)[2]) {
  const auto difference = z[0] - z[1];
  z[0] = z[0] + z[1];
  z[1] = difference;
}

template <typename Real>
FEEDLINE_INLINE void Dft(Element<Real> (&z)[3]) {
  const auto sum = z[1] + z[2], middle = z[0] - sum * Real(0.5);
  const auto side = (z[1] - z[2]) * Real(0.86602540378443864676);
  z[0] = z[0] + sum;
  z[1] = middle.MinusI(side);
  z[2] = middle.PlusI(side);
}

template <typename Real>
FEEDLINE_INLINE void Dft(Element<Real> (&z)[4]) {
  const auto a = z[0] + z[2], b = z[0] - z[2], c = z[1] + z[3], d = z[1] - z[3];
  z[0] = a + c;
  z[1] = b.MinusI(d);
  z[2] = a - c;
  z[3] = b.PlusI(d);
}

template <typename Real>
FEEDLINE_INLINE void Dft(Element<Real> (&z)[5]) {
  constexpr Real kCos1 = 0.30901699437494742410, kCos2 = -0.80901699437494742410;
  constexpr Real kSin1 = 0.95105651629515357212, kSin2 = 0.58778525229247312917;
  const auto a = z[1] + z[4], b = z[2] + z[3], c = z[1] - z[4], d = z[2] - z[3];
  const auto even1 = z[0] + a * kCos1 + b * kCos2, odd1 = c * kSin1 + d * kSin2;
  const auto even2 = z[0] + a * kCos2 + b * kCos1, odd2 = c * kSin2 - d * kSin1;
  z[0] = z[0] + a + b;
  z[1] = even1.MinusI(odd1);
  z[2] = even2.MinusI(odd2);
  z[3] = even2.PlusI(odd2);
  z[4] = even1.PlusI(odd1);
}

// Two and three are coprime, so reordering takes the place of twiddles.
template <typename Real>
FEEDLINE_INLINE void Dft(Element<Real> (&z)[6]) {
  Element<Real> even[] = {z[0] + z[3], z[2] + z[5], z[4] + z[1]};
  Element<Real> odd[] = {z[0] - z[3], z[2] - z[5], z[4] - z[1]};
  Dft(even);
  Dft(odd);
  z[0] = even[0], z[4] = even[1], z[2] = even[2];
  z[3] = odd[0], z[1] = odd[1], z[5] = odd[2];
}

template <typename Real>
FEEDLINE_INLINE void Dft(Element<Real> (&z)[10]) {
  Element<Real> even[] = {z[0] + z[5], z[2] + z[7], z[4] + z[9], z[6] + z[1], z[8] + z[3]};
  Element<Real> odd[] = {z[0] - z[5], z[2] - z[7], z[4] - z[9], z[6] - z[1], z[8] - z[3]};
  Dft(even);
  Dft(odd);
  z[0] = even[0], z[6] = even[1], z[2] = even[2], z[8] = even[3], z[4] = even[4];
  z[5] = odd[0], z[1] = odd[1], z[7] = odd[2], z[3] = odd[3], z[9] = odd[4];
}

// Makes the compiler finish `z` here. With only 16 registers, its own order would spill many
// values.
template <typename Real>
FEEDLINE_INLINE Element<Real> Finished(Element<Real> z) {
#if defined(__x86_64__) && FEEDLINE_VECTOR_BYTES < 64
  asm volatile("" : "+x"(z.re), "+x"(z.im));
#endif
  return z;
}

// The DFT of get(0), get(1), ..., handed to put(0, ...), put(1, ...) in some order.
template <size_t kRadix, typename Real, typename Get, typename Put>
FEEDLINE_INLINE void Dft(Get get, Put put) {
  using Z = Element<Real>;
  if constexpr (kRadix != 8) {
    Z z[kRadix];
    FEEDLINE_UNROLL
    for (size_t q = 0; q < kRadix; ++q) z[q] = get(q);
    Dft(z);
    FEEDLINE_UNROLL
    for (size_t q = 0; q < kRadix; ++q) put(q, z[q]);
  } else {
    // Eight elements fill 16 registers, so each result leaves as soon as it is known.
    constexpr Real kRootHalf = 0.70710678118654752440;
    Z even[4], odd[4];
    FEEDLINE_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      Z* const z = half ? odd : even;
      const Z z0 = get(half), z4 = get(half + 4), a = Finished(z0 + z4), b = Finished(z0 - z4);
      const Z z2 = get(half + 2), z6 = get(half + 6), c = Finished(z2 + z6), d = Finished(z2 - z6);
      z[0] = Finished(a + c), z[2] = Finished(a - c);
      if (half) {
        put(0, even[0] + odd[0]), put(4, even[0] - odd[0]);
        put(2, even[2].MinusI(odd[2])), put(6, even[2].PlusI(odd[2]));
      }
      z[1] = Finished(b.MinusI(d)), z[3] = Finished(b.PlusI(d));
    }
    const Z one = odd[1].MinusI(odd[1]) * kRootHalf;
    put(1, even[1] + one), put(5, even[1] - one);
    const Z three = odd[3].PlusI(odd[3]) * kRootHalf;
    put(3, even[3] - three), put(7, even[3] + three);
  }
}

template <size_t kFetches>
FEEDLINE_INLINE void Fetch(Prefetch& ahead) {
  if (ahead.count >= kFetches) {
    FEEDLINE_UNROLL
    for (size_t i = 0; i < kFetches; ++i) {
      __builtin_prefetch(ahead.next + i * ahead.stride_bytes);
      if constexpr (kVectorBytes == 64)
        __builtin_prefetch(ahead.next + i * ahead.stride_bytes + 64);
    }
    ahead.next += kFetches * ahead.stride_bytes;
    ahead.count -= kFetches;
  }
}

template <size_t kRadix, bool kTwiddled, typename Real>
FEEDLINE_INLINE void Butterfly(Real* data, size_t stride, const Real* twiddles, Prefetch& ahead) {
  Fetch<(kRadix + 2) / 3>(ahead);  // done within about three passes
  Dft<kRadix, Real>(
      [&](size_t q) __attribute__((always_inline)) { return Element<Real>::At(data + q * stride); },
      [&](size_t q, Element<Real> z) __attribute__((always_inline)) {
        if (kTwiddled && q > 0) z = z.Times(twiddles[2 * q - 2], twiddles[2 * q - 1]);
        z.Put(data + q * stride);
      });
}

template <size_t kRadix, typename Real>
void RadixPass(const FftPass<Real>& pass, Real* data, size_t elements, Prefetch& shared) {
  constexpr size_t kStep = 2 * kLanes<Real>;
  const size_t stride = pass.length / kRadix * kStep;
  Prefetch ahead = shared;
  for (Real* const end = data + elements * kStep; data != end; data += kRadix * stride) {
    const Real* twiddles = pass.twiddles;
    Butterfly<kRadix, false>(data, stride, twiddles, ahead);
    for (size_t at = kStep; at < stride; at += kStep) {
      twiddles += 2 * (kRadix - 1);
      Butterfly<kRadix, true>(data + at, stride, twiddles, ahead);
    }
  }
  shared = ahead;
}

constexpr size_t kFftCacheBytes = 24 << 10;

// Depth first until a part fits the first-level cache, then pass by pass.
template <auto kPass, typename Step, typename Real>
void Passes(const Step* passes, size_t count, Real* data, Prefetch& ahead) {
  const size_t length = passes->length;
  if (count == 1 || length * 2 * kVectorBytes <= kFftCacheBytes) {
    for (size_t i = 0; i < count; ++i) kPass(passes[i], data, length, ahead);
    return;
  }
  kPass(*passes, data, length, ahead);
  for (size_t at = 0; at < length; at += passes[1].length) {
    Passes<kPass>(passes + 1, count - 1, data + at * 2 * kLanes<Real>, ahead);
  }
}

// Split and Join stay within 16-byte halves, where shuffles are cheap. That permutes the lanes,
// which the FFT does not mind, and one undoes the other.
template <typename Real, size_t kPart>
struct Split {
  static constexpr int Source(size_t lane) {
    constexpr size_t kHalf = 16 / sizeof(Real);
    const size_t source = lane % kHalf * 2 + kPart;
    return lane / kHalf * kHalf + source % kHalf + source / kHalf * kLanes<Real>;
  }
};

template <typename Real, size_t kPart>
struct Join {
  static constexpr int Source(size_t lane) {
    constexpr size_t kHalf = 16 / sizeof(Real);
    return lane / kHalf * kHalf + (lane % kHalf + kPart * kHalf) / 2 + lane % 2 * kLanes<Real>;
  }
};

}  // namespace
}  // namespace feedline::nufft
