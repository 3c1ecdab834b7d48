// `Luma` and `Blend` for 32 pixels at once, with the same results.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>

#include <cmath>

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

// Blends by one factor. Nearly every factor has a neighbour in 65,536ths that gives the same
// levels in far fewer instructions. The others are computed in floats.
class Blender {
 public:
  FEEDLINE_AVX2 explicit Blender(float factor) : factor_(factor) {
    if (std::abs(factor) > 64) return;  // A product would outgrow a word.
    const int below = static_cast<int>(std::floor(factor * 65536));
    for (const int fixed : {below, below + 1}) {
      if (!Agrees(fixed)) continue;
      whole_ = static_cast<int16_t>((fixed + 32768) >> 16);
      fraction_ = static_cast<int16_t>(fixed - whole_ * 65536);
      is_fixed_ = true;
      return;
    }
  }

  FEEDLINE_AVX2_INLINE __m256i operator()(Words base, Words level) const {
    if (is_fixed_) return Narrow({InWords(base.low, level.low), InWords(base.high, level.high)});
    return Narrow({InFloats(base.low, level.low), InFloats(base.high, level.high)});
  }

 private:
  // Whether every difference of two levels gives the same step, whichever base it is added to.
  FEEDLINE_AVX2_INLINE bool Agrees(int fixed) const {
    int misses = 0;
    for (int difference = -255; difference <= 255; ++difference) {
      const float product = factor_ * static_cast<float>(difference);
      const float step = static_cast<float>((fixed * difference) >> 16);
      // Adding a base can round a product that is just short of a whole number up to it.
      misses += (product < step) | (product - step >= 1 - 0x1p-16f);
    }
    return misses == 0;
  }

  FEEDLINE_AVX2_INLINE __m256i InWords(__m256i base, __m256i level) const {
    const __m256i difference = _mm256_sub_epi16(level, base);
    const __m256i whole = _mm256_mullo_epi16(difference, _mm256_set1_epi16(whole_));
    const __m256i fraction = _mm256_mulhi_epi16(difference, _mm256_set1_epi16(fraction_));
    return _mm256_add_epi16(base, _mm256_add_epi16(whole, fraction));
  }

  FEEDLINE_AVX2_INLINE __m256i InFloats(__m256i base, __m256i level) const {
    const Floats from = ToFloats(base), to = ToFloats(level);
    return Truncate(
        {from.low + factor_ * (to.low - from.low), from.high + factor_ * (to.high - from.high)});
  }

  float factor_;
  bool is_fixed_ = false;
  int16_t whole_ = 0, fraction_ = 0;
};

}  // namespace feedline::augment::avx2
#endif
