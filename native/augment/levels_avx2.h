// `Luma` and `Blend` for 32 pixels at once, with the same results.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>

#include "augment/levels.h"
#include "image/dispatch.h"

#define FEEDLINE_AVX2_INLINE FEEDLINE_AVX2 FEEDLINE_INLINE inline

namespace feedline::augment::avx2 {

FEEDLINE_AVX2_INLINE __m256i Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

FEEDLINE_AVX2_INLINE void Store(void* to, __m256i values) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), values);
}

// 32 values of 16 bits, in the order that `Narrow` turns back into the order of the bytes.
struct Words {
  __m256i low, high;
};

FEEDLINE_AVX2_INLINE Words Widen(__m256i bytes) {
  const __m256i zero = _mm256_setzero_si256();
  return {_mm256_unpacklo_epi8(bytes, zero), _mm256_unpackhi_epi8(bytes, zero)};
}

// Clips to the range from 0 to 255.
FEEDLINE_AVX2_INLINE __m256i Narrow(Words words) {
  return _mm256_packus_epi16(words.low, words.high);
}

// 16 values, in the order that `Truncate` turns back into the order of the words.
struct Floats {
  __m256 low, high;
};

FEEDLINE_AVX2_INLINE Floats ToFloats(__m256i unsigned_words) {
  const __m256i zero = _mm256_setzero_si256();
  return {_mm256_cvtepi32_ps(_mm256_unpacklo_epi16(unsigned_words, zero)),
          _mm256_cvtepi32_ps(_mm256_unpackhi_epi16(unsigned_words, zero))};
}

// Clips to the range of signed words.
FEEDLINE_AVX2_INLINE __m256i Truncate(Floats floats) {
  return _mm256_packs_epi32(_mm256_cvttps_epi32(floats.low), _mm256_cvttps_epi32(floats.high));
}

// Takes and gives 16 words. Green's weight is too large for a signed word, so green is
// subtracted from the others, and added to the result.
FEEDLINE_AVX2_INLINE __m256i Luma(__m256i red, __m256i green, __m256i blue) {
  const __m256i weights = _mm256_set1_epi32(kBlueWeight << 16 | kRedWeight);
  const __m256i r = _mm256_sub_epi16(red, green), b = _mm256_sub_epi16(blue, green);
  const __m256i low = _mm256_madd_epi16(_mm256_unpacklo_epi16(r, b), weights);
  const __m256i high = _mm256_madd_epi16(_mm256_unpackhi_epi16(r, b), weights);
  const __m256i twice = _mm256_packs_epi32(_mm256_srai_epi32(low, 15), _mm256_srai_epi32(high, 15));
  return _mm256_add_epi16(green, _mm256_mulhrs_epi16(twice, _mm256_set1_epi16(1 << 14)));
}

FEEDLINE_AVX2_INLINE Words Luma(Words red, Words green, Words blue) {
  return {Luma(red.low, green.low, blue.low), Luma(red.high, green.high, blue.high)};
}

// Takes and gives 16 words, which `Narrow` then clips.
FEEDLINE_AVX2_INLINE __m256i Blend(__m256i base, __m256i level, float factor) {
  const Floats from = ToFloats(base), to = ToFloats(level);
  return Truncate(
      {from.low + factor * (to.low - from.low), from.high + factor * (to.high - from.high)});
}

FEEDLINE_AVX2_INLINE __m256i Blend(Words base, Words level, float factor) {
  return Narrow({Blend(base.low, level.low, factor), Blend(base.high, level.high, factor)});
}

}  // namespace feedline::augment::avx2
#endif
