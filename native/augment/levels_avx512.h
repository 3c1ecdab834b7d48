// The functions of levels_bodies.h for 64 pixels at once.
#pragma once

#if defined(__x86_64__)
#include "image/intrinsics.h"

#define LEVEL avx512
#define TARGET FEEDLINE_AVX512
#define MM(name) _mm512_##name

namespace feedline::augment::avx512 {

using Vector = __m512i;
using FloatVector = __m512;

TARGET FEEDLINE_INLINE inline Vector Load(const void* from) {
  return _mm512_loadu_si512(static_cast<const Vector*>(from));
}

TARGET FEEDLINE_INLINE inline void Store(void* to, Vector values) {
  _mm512_storeu_si512(static_cast<Vector*>(to), values);
}

}  // namespace feedline::augment::avx512

#include "augment/levels_bodies.h"
#endif
