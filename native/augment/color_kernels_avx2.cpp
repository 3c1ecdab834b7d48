#if defined(__x86_64__)

#include "augment/levels_avx2.h"

namespace feedline::augment::avx2 {
namespace {

KERNEL Vector Repeat(const uint8_t* bytes) {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
}

// A condition is the sign of each byte.
KERNEL Vector IsEqual(Vector a, Vector b) { return _mm256_cmpeq_epi8(a, b); }
KERNEL Vector IsNegative(Vector bytes) { return bytes; }
KERNEL Vector Choose(Vector condition, Vector if_true, Vector otherwise) {
  return _mm256_blendv_epi8(otherwise, if_true, condition);
}

}  // namespace
}  // namespace feedline::augment::avx2

#include "augment/color_kernel_bodies.h"

#endif
