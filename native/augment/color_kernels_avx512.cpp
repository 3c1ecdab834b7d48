#if defined(__x86_64__)

#include "augment/levels_avx512.h"

namespace feedline::augment::avx512 {
namespace {

KERNEL Vector Repeat(const uint8_t* bytes) {
  return _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
}

KERNEL __mmask64 IsEqual(Vector a, Vector b) { return _mm512_cmpeq_epi8_mask(a, b); }
KERNEL __mmask64 IsNegative(Vector bytes) { return _mm512_movepi8_mask(bytes); }
KERNEL Vector Choose(__mmask64 condition, Vector if_true, Vector otherwise) {
  return _mm512_mask_blend_epi8(condition, otherwise, if_true);
}

}  // namespace
}  // namespace feedline::augment::avx512

#include "augment/color_kernel_bodies.h"

#endif
