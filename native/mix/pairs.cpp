#include "mix/pairs.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "image/dispatch.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::mix {
namespace {

struct Half {
  uint16_t bits;
};

template <typename To, typename From>
FEEDLINE_INLINE inline To BitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <typename T>
FEEDLINE_INLINE inline auto Widen(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    const uint32_t sign = uint32_t{value.bits & 0x8000u} << 16, rest = (value.bits & 0x7fffu) << 13;
    // The product moves the exponent to a float's bias, for subnormal halves too.
    const uint32_t finite = BitCast<uint32_t>(BitCast<float>(rest) * 0x1p112f);
    return BitCast<float>(sign | (rest >= 0x0f800000 ? rest | 0x7f800000 : finite));
  } else if constexpr (std::is_same_v<T, double>) {
    return value;
  } else {
    return static_cast<float>(value);
  }
}

// A blend lies between its two values, so it needs no clipping.
template <typename T, typename Wide>
FEEDLINE_INLINE inline T Narrow(Wide value) {
  if constexpr (std::is_same_v<T, Half>) {
    const uint32_t bits = BitCast<uint32_t>(value), rest = bits & 0x7fffffff;
    const uint32_t normal = (rest - 0x38000000 + 0xfff + ((rest >> 13) & 1)) >> 13;
    // Adding a half leaves a subnormal's ten bits, rounded, at the bottom of the mantissa.
    const uint32_t subnormal = BitCast<uint32_t>(BitCast<float>(rest) + 0.5f) - 0x3f000000;
    const uint32_t special = rest > 0x7f800000 ? 0x7e00 : 0x7c00;
    const uint32_t half = rest >= 0x47800000 ? special : rest >= 0x38800000 ? normal : subnormal;
    return {static_cast<uint16_t>(((bits >> 16) & 0x8000) | half)};
  } else if constexpr (std::is_integral_v<T>) {
    // Adding 2^23 leaves the nearest integer in the low bits.
    return static_cast<T>(BitCast<uint32_t>(value + 0x1p23f));
  } else {
    return value;
  }
}

template <typename T, typename Wide>
FEEDLINE_INLINE inline void BlendRun(const T* first, const T* second, T* first_out, T* second_out,
                                     size_t count, Wide own, Wide other) {
  for (size_t i = 0; i < count; ++i) {
    const Wide a = Widen(first[i]), b = Widen(second[i]);
    first_out[i] = Narrow<T>(a * own + b * other);
    second_out[i] = Narrow<T>(b * own + a * other);
  }
}

#if defined(__x86_64__)
// Returns how many values it has blended.
FEEDLINE_AVX2 size_t BlendHalves(const Pair& pair, float own, float other) {
  const size_t vectors = pair.size / sizeof(__m128i);
  const auto *first = reinterpret_cast<const __m128i*>(pair.first),
             *second = reinterpret_cast<const __m128i*>(pair.second);
  auto *first_out = reinterpret_cast<__m128i*>(pair.first_out),
       *second_out = reinterpret_cast<__m128i*>(pair.second_out);
  for (size_t i = 0; i < vectors; ++i) {
    const __m256 a = _mm256_cvtph_ps(_mm_loadu_si128(first + i));
    const __m256 b = _mm256_cvtph_ps(_mm_loadu_si128(second + i));
    const __m256 to_first = a * own + b * other, to_second = b * own + a * other;
    _mm_storeu_si128(first_out + i, _mm256_cvtps_ph(to_first, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128(second_out + i, _mm256_cvtps_ph(to_second, _MM_FROUND_TO_NEAREST_INT));
  }
  return vectors * 8;
}
#endif

template <typename T>
void BlendAs(const Pair& pair, double share) {
  using Wide = decltype(Widen(T()));
  const Wide own = static_cast<Wide>(share), other = static_cast<Wide>(1 - share);
  size_t done = 0;
#if defined(__x86_64__)
  if (std::is_same_v<T, Half> && image::HasVectors()) done = BlendHalves(pair, own, other);
#endif
  const size_t count = pair.size / sizeof(T) - done;
  const T* first = reinterpret_cast<const T*>(pair.first) + done;
  const T* second = reinterpret_cast<const T*>(pair.second) + done;
  T* first_out = reinterpret_cast<T*>(pair.first_out) + done;
  T* second_out = reinterpret_cast<T*>(pair.second_out) + done;
  image::Vectorized([=]() FEEDLINE_INLINE {
    // The compiler uses vectors in place only if it can see that the pointers are the same.
    if (first == first_out) {
      BlendRun(first_out, second_out, first_out, second_out, count, own, other);
    } else {
      BlendRun(first, second, first_out, second_out, count, own, other);
    }
  });
}

}  // namespace

size_t SizeOf(Sample sample) {
  constexpr size_t kSizes[] = {1, 2, 2, 4, 8};
  return kSizes[static_cast<int>(sample)];
}

void Blend(const Pair& pair, Sample sample, double share) {
  switch (sample) {
    case Sample::kUint8:
      return BlendAs<uint8_t>(pair, share);
    case Sample::kUint16:
      return BlendAs<uint16_t>(pair, share);
    case Sample::kFloat16:
      return BlendAs<Half>(pair, share);
    case Sample::kFloat32:
      return BlendAs<float>(pair, share);
    case Sample::kFloat64:
      return BlendAs<double>(pair, share);
  }
}

void Exchange(const Pair& pair, const Box& box) {
  const bool in_place = pair.first == pair.first_out;
  const size_t length = box.right - box.left;
  size_t copied = 0;
  const auto keep_up_to = [&](size_t end) {
    if (in_place) return;
    std::memcpy(pair.first_out + copied, pair.first + copied, end - copied);
    std::memcpy(pair.second_out + copied, pair.second + copied, end - copied);
  };
  for (size_t plane = 0; plane < pair.size; plane += box.height * box.width) {
    for (size_t y = box.top; y < box.bottom; ++y) {
      const size_t start = plane + y * box.width + box.left;
      keep_up_to(start);
      uint8_t *first = pair.first_out + start, *second = pair.second_out + start;
      if (in_place) {
        image::Vectorized([=]()
                              FEEDLINE_INLINE { std::swap_ranges(first, first + length, second); });
      } else {
        std::memcpy(first, pair.second + start, length);
        std::memcpy(second, pair.first + start, length);
      }
      copied = start + length;
    }
  }
  keep_up_to(pair.size);
}

}  // namespace feedline::mix
