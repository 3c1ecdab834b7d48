// The functions of levels_bodies.h for 32 pixels at once.
#pragma once

#if defined(__x86_64__)
#include "image/intrinsics.h"

#define LEVEL avx2
#define TARGET FEEDLINE_AVX2
#define MM(name) _mm256_##name

namespace feedline::augment::avx2 {

using Vector = __m256i;
using FloatVector = __m256;

TARGET FEEDLINE_INLINE inline Vector Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const Vector*>(from));
}

TARGET FEEDLINE_INLINE inline void Store(void* to, Vector values) {
  _mm256_storeu_si256(static_cast<Vector*>(to), values);
}

}  // namespace feedline::augment::avx2

#include "augment/levels_bodies.h"
#endif
