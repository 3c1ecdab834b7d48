// Compiles a loop once for each level of vector code, and picks one at run time.
#pragma once

#include "common/simd.h"

#define FEEDLINE_INLINE __attribute__((always_inline))
#if defined(__x86_64__)
#define FEEDLINE_AVX2 __attribute__((target("avx2,f16c,bmi,bmi2")))
#define FEEDLINE_AVX512 \
  __attribute__((target("avx2,f16c,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl")))
// Byte permutations and byte dot products, which Ice Lake and Zen 4 brought.
#define FEEDLINE_AVX512_BYTES \
  __attribute__((             \
      target("avx2,f16c,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vnni")))
#else
#define FEEDLINE_AVX2
#endif

namespace feedline::image {

inline bool HasVectors() { return ActiveSimd() != Simd::kBaseline; }
inline bool HasAvx512() { return ActiveSimd() == Simd::kAvx512; }

#if defined(__x86_64__)
inline bool HasAvx512Bytes() {
  return HasAvx512() && __builtin_cpu_supports("avx512vbmi") &&
         __builtin_cpu_supports("avx512vnni");
}
#endif

template <typename Body>
FEEDLINE_AVX2 auto WithAvx2(Body body) {
  return body();
}

// `body` must be marked FEEDLINE_INLINE, so that it takes on its caller's instruction set.
template <typename Body>
auto Vectorized(Body body) {
#if defined(__x86_64__)
  if (HasVectors()) return WithAvx2(body);
#endif
  return body();
}

#if defined(__x86_64__)
template <typename Body>
FEEDLINE_AVX512 auto WithAvx512(Body body) {
  return body();
}
#endif

// The same, for the loops that AVX-512 makes faster still.
template <typename Body>
auto WidelyVectorized(Body body) {
#if defined(__x86_64__)
  if (HasAvx512()) return WithAvx512(body);
#endif
  return Vectorized(body);
}

}  // namespace feedline::image
