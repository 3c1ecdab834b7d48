// Loads and stores at any address, for the warps that use AVX2.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "image/dispatch.h"

namespace feedline::augment::lanes {

template <typename Value>
Value Unaligned(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

FEEDLINE_AVX2 inline __m256i Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

FEEDLINE_AVX2 inline __m128i LoadHalf(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

FEEDLINE_AVX2 inline __m256i LoadHalves(const void* low, const void* high) {
  return _mm256_inserti128_si256(_mm256_castsi128_si256(LoadHalf(low)), LoadHalf(high), 1);
}

FEEDLINE_AVX2 inline void Store(void* to, __m256i values) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), values);
}

FEEDLINE_AVX2 inline void StoreHalf(void* to, __m128i values) {
  _mm_storeu_si128(static_cast<__m128i*>(to), values);
}

}  // namespace feedline::augment::lanes
