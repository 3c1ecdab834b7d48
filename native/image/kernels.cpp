#include "image/kernels.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "image/dispatch.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace feedline::image {
namespace {

template <typename Body>
void WithType(Sample sample, const uint8_t* row, Body body) {
  if (sample == Sample::kUint8) return body(row);
  if (sample == Sample::kUint16) return body(reinterpret_cast<const uint16_t*>(row));
  body(reinterpret_cast<const float*>(row));
}

using ThreeChannels = std::integral_constant<size_t, 3>;

template <typename Body>
void WithChannels(size_t channels, Body body) {
  if (channels == 1) return body(std::integral_constant<size_t, 1>());
  if (channels == 3) return body(ThreeChannels());
  body(channels);
}

uint16_t ToHalf(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, 4);
  const uint32_t sign = (bits >> 16) & 0x8000;
  bits &= 0x7fffffff;
  if (bits > 0x7f800000) return sign | 0x7e00;
  if (bits >= 0x47800000) return sign | 0x7c00;
  if (bits >= 0x38800000) return sign | ((bits - 0x38000000 + 0xfff + ((bits >> 13) & 1)) >> 13);
  // Adding a half leaves a subnormal's ten bits, rounded, at the bottom of the mantissa.
  std::memcpy(&value, &bits, 4);
  value += 0.5f;
  std::memcpy(&bits, &value, 4);
  return sign | (bits - 0x3f000000);
}

template <typename Integer>
void Round(const float* line, size_t size, Integer* out) {
  Vectorized([=]() FEEDLINE_INLINE {
    constexpr float kLargest = std::numeric_limits<Integer>::max();
    for (size_t i = 0; i < size; ++i) {
      const float value = line[i] + 0.5f, positive = value > 0 ? value : 0;
      out[i] =
          static_cast<Integer>(static_cast<int32_t>(positive < kLargest ? positive : kLargest));
    }
  });
}

#if defined(__x86_64__)

// One pixel to a vector. Its fourth lane is overwritten by the next pixel.
FEEDLINE_AVX2 void LerpRgb(const uint8_t* row, const Taps& taps, float* out) {
  const __m128i left_bytes =
      _mm_setr_epi8(0, -1, -1, -1, 1, -1, -1, -1, 2, -1, -1, -1, 3, -1, -1, -1);
  const __m128i right_bytes =
      _mm_setr_epi8(3, -1, -1, -1, 4, -1, -1, -1, 5, -1, -1, -1, 6, -1, -1, -1);
  const int32_t* first = taps.first.data();
  const float* shares = taps.weights.data();
#pragma GCC unroll 4
  for (size_t x = 0, width = taps.size(); x < width; ++x) {
    const __m128i pair =
        _mm_loadl_epi64(reinterpret_cast<const __m128i*>(row + size_t{3} * first[x]));
    const __m128 left = _mm_cvtepi32_ps(_mm_shuffle_epi8(pair, left_bytes));
    const __m128 right = _mm_cvtepi32_ps(_mm_shuffle_epi8(pair, right_bytes));
    _mm_storeu_ps(out + 3 * x, left + (right - left) * _mm_broadcast_ss(shares + x));
  }
}

FEEDLINE_AVX2 size_t ToHalves(const float* line, size_t size, uint16_t* out) {
  size_t i = 0;
  for (; i + 8 <= size; i += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(line + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}

#elif defined(__aarch64__)

void LerpRgb(const uint8_t* row, const Taps& taps, float* out) {
  for (size_t x = 0, width = taps.size(); x < width; ++x) {
    const uint16x8_t pair = vmovl_u8(vld1_u8(row + size_t{3} * taps.first[x]));
    const float32x4_t left = vcvtq_f32_u32(vmovl_u16(vget_low_u16(pair)));
    const float32x4_t right = vcvtq_f32_u32(vmovl_u16(vget_low_u16(vextq_u16(pair, pair, 3))));
    vst1q_f32(out + 3 * x, vaddq_f32(left, vmulq_n_f32(vsubq_f32(right, left), taps.weights[x])));
  }
}

size_t ToHalves(const float* line, size_t size, uint16_t* out) {
  size_t i = 0;
  for (; i + 4 <= size; i += 4) {
    vst1_u16(out + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(line + i))));
  }
  return i;
}

#endif

}  // namespace

void LerpAcross(Sample sample, const uint8_t* row, const Taps& taps, size_t channels, float* out) {
#if defined(__x86_64__) || defined(__aarch64__)
  if (sample == Sample::kUint8 && channels == 3 && HasVectors()) return LerpRgb(row, taps, out);
#endif
  WithType(sample, row, [&](const auto* samples) {
    WithChannels(channels, [&](auto step) {
      for (size_t x = 0; x < taps.size(); ++x) {
        const auto* pixel = samples + taps.first[x] * step;
        const float share = taps.weights[x];
        for (size_t c = 0; c < step; ++c) {
          const float left = pixel[c];
          *out++ = share > 0 ? left + (pixel[step + c] - left) * share : left;
        }
      }
    });
  });
}

void FilterAcross(Sample sample, const uint8_t* row, const Taps& taps, size_t channels,
                  float* out) {
  WithType(sample, row, [&](const auto* samples) {
    WithChannels(channels, [&](auto step) {
      const float* weights = taps.weights.data();
      for (size_t x = 0; x < taps.size(); ++x, weights += taps.stride) {
        const auto* pixels = samples + taps.first[x] * step;
        const size_t count = taps.count[x];
        // The sums of red, green and blue go side by side, so that none waits for another.
        constexpr size_t kSums = std::is_same_v<decltype(step), ThreeChannels> ? 3 : 1;
        for (size_t c = 0; c < step; c += kSums) {
          float sums[kSums] = {};
          for (size_t tap = 0; tap < count; ++tap) {
            for (size_t i = 0; i < kSums; ++i) sums[i] += pixels[tap * step + c + i] * weights[tap];
          }
          for (const float sum : sums) *out++ = sum;
        }
      }
    });
  });
}

void Widen(Sample sample, const uint8_t* row, size_t size, float* out) {
  WithType(sample, row, [=](const auto* samples) {
    Vectorized([=]() FEEDLINE_INLINE {
      for (size_t i = 0; i < size; ++i) out[i] = samples[i];
    });
  });
}

void CopyDown(const float* line, Affine affine, float* out) {
  Vectorized([=]() FEEDLINE_INLINE {
    for (size_t i = 0; i < affine.size; ++i) out[i] = line[i] * affine.scale[i] + affine.bias[i];
  });
}

void LerpDown(const float* upper, const float* lower, float share, Affine affine, float* out) {
  Vectorized([=]() FEEDLINE_INLINE {
    for (size_t i = 0; i < affine.size; ++i) {
      out[i] = (upper[i] + (lower[i] - upper[i]) * share) * affine.scale[i] + affine.bias[i];
    }
  });
}

void FilterDown(const float* const* lines, const float* weights, size_t count, size_t size,
                float* out) {
  Vectorized([=]() FEEDLINE_INLINE {
    std::fill_n(out, size, 0.0f);
    for (size_t tap = 0; tap < count; ++tap) {
      const float *line = lines[tap], weight = weights[tap];
      for (size_t i = 0; i < size; ++i) out[i] += line[i] * weight;
    }
  });
}

void ClampToWords(float* line, size_t size) {
  Vectorized([=]() FEEDLINE_INLINE {
    for (size_t i = 0; i < size; ++i) line[i] = std::min(std::max(line[i], 0.0f), 65535.0f);
  });
}

void Deinterleave(const float* line, size_t width, size_t channels, size_t plane_stride,
                  float* out) {
  WithChannels(channels, [=](auto step) {
    Vectorized([=]() FEEDLINE_INLINE {
      for (size_t x = 0; x < width; ++x) {
        for (size_t c = 0; c < step; ++c) out[c * plane_stride + x] = line[x * step + c];
      }
    });
  });
}

void Narrow(const float* line, size_t size, Sample sample, uint8_t* out) {
  if (sample == Sample::kUint8) return Round(line, size, out);
  auto* words = reinterpret_cast<uint16_t*>(out);
  if (sample == Sample::kUint16) return Round(line, size, words);
  size_t done = 0;
#if defined(__x86_64__) || defined(__aarch64__)
  if (HasVectors()) done = ToHalves(line, size, words);
#endif
  std::transform(line + done, line + size, words + done, ToHalf);
}

}  // namespace feedline::image
