// A weight is three signed bytes. One instruction multiplies a byte of four taps for 16 outputs.
#if defined(__x86_64__)

#include <algorithm>

#include "image/intrinsics.h"
#include "image/passes.h"

#define KERNEL FEEDLINE_AVX512_BYTES FEEDLINE_INLINE inline

namespace feedline::image {
namespace {

constexpr size_t kParts = 3, kGroup = 4;

// For each group of taps and each part, a row of the outputs' four bytes.
FEEDLINE_AVX512_BYTES void PackGroups(Pass& pass) {
  const FixedTaps& taps = pass.taps;
  const size_t size = taps.size, stride = taps.first.size();
  pass.groups = (taps.most + kGroup - 1) / kGroup;
  pass.ClearParts(kParts * pass.groups * stride);
  for (size_t tap = 0; tap < taps.most; ++tap) {
    const int32_t* weights = taps.weights(tap);
    const int shift = tap % kGroup * 8;
    for (size_t part = 0; part < kParts; ++part) {
      int32_t* row = &pass.parts[(tap / kGroup * kParts + part) * stride];
      for (size_t i = 0; i < size; ++i) {
        // The sum carries into each byte what the one below it loses by being read as signed.
        const uint32_t bytes = (weights[i] + 0x8080) ^ 0x8080;
        row[i] |= (bytes >> 8 * part & 0xff) << shift;
      }
    }
  }
}

// The parts' sums for four vectors of outputs.
struct Sums {
  KERNEL Sums() {
    for (auto& vector : sums) {
      vector[0] = _mm512_set1_epi32(kHalfLevel);
      vector[1] = vector[2] = _mm512_setzero_si512();
    }
  }

  KERNEL void Add(size_t vector, __m512i pixels, const __m512i (&weights)[kParts]) {
    for (size_t part = 0; part < kParts; ++part) {
      AddByteProducts(sums[vector][part], pixels, weights[part]);
    }
  }

  // Each 16 bytes hold four levels from each vector. The parts' sums may have wrapped round.
  KERNEL __m512i Levels() const {
    __m512i whole[4];
    for (size_t i = 0; i < 4; ++i) {
      const __m512i upper = _mm512_add_epi32(_mm512_slli_epi32(sums[i][2], 8), sums[i][1]);
      whole[i] =
          _mm512_srai_epi32(_mm512_add_epi32(_mm512_slli_epi32(upper, 8), sums[i][0]), kWeightBits);
    }
    return _mm512_packus_epi16(_mm512_packs_epi32(whole[0], whole[1]),
                               _mm512_packs_epi32(whole[2], whole[3]));
  }

  // In assembly, because GCC copies each sum to and fro around the intrinsic.
  KERNEL static void AddByteProducts(__m512i& sum, __m512i pixels, __m512i weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(pixels), "v"(weights));
  }

  __m512i sums[4][kParts];
};

template <bool kWide>
KERNEL __m512i Pick(const uint8_t* window, __m512i places) {
  const __m512i start = _mm512_loadu_si512(window);
  if (!kWide) return _mm512_permutexvar_epi8(places, start);
  return _mm512_permutex2var_epi8(start, places, _mm512_loadu_si512(window + 64));
}

// The 16 outputs of a vector pick their pixels from a window of 64 bytes, or with kWide 128.
template <bool kWide>
FEEDLINE_AVX512_BYTES void Across(const Pass& pass, const uint8_t* in, size_t in_stride,
                                  size_t rows, uint8_t* out, size_t out_stride) {
  const size_t width = pass.taps.size, stride = pass.taps.first.size(), groups = pass.groups;
  const int32_t *first = pass.taps.first.data(), *all_parts = pass.parts;
  const __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  for (size_t x = 0; x < width; x += 16) {
    const int32_t left = std::min(first[x], first[x + 15]);
    const __m512i offsets =
        _mm512_sub_epi32(_mm512_loadu_si512(first + x), _mm512_set1_epi32(left));
    const __m512i places = _mm512_add_epi32(
        _mm512_mullo_epi32(offsets, _mm512_set1_epi32(0x01010101)), _mm512_set1_epi32(0x03020100));
    for (size_t row = 0; row < rows; row += kRowBlock) {
      Sums sums;
      const uint8_t* pixels = in + row * in_stride + left;
      const int32_t* parts = all_parts + x;
      size_t group = 0;
      do {
        __m512i weights[kParts];
        for (size_t i = 0; i < kParts; ++i) weights[i] = _mm512_loadu_si512(parts + i * stride);
        for (size_t i = 0; i < kRowBlock; ++i) {
          sums.Add(i, Pick<kWide>(pixels + i * in_stride, places), weights);
        }
        pixels += kGroup;
        parts += kParts * stride;
      } while (++group < groups);
      const __m512i levels = _mm512_permutexvar_epi32(by_row, sums.Levels());
      const __m128i quarters[] = {
          _mm512_castsi512_si128(levels), _mm512_extracti32x4_epi32(levels, 1),
          _mm512_extracti32x4_epi32(levels, 2), _mm512_extracti32x4_epi32(levels, 3)};
      for (size_t i = 0; i < kRowBlock; ++i) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(out + (row + i) * out_stride + x), quarters[i]);
      }
    }
  }
}

FEEDLINE_AVX512_BYTES void Down(const Pass& pass, size_t y, const uint8_t* const* lines,
                                size_t size, uint8_t* out) {
  const size_t stride = pass.taps.first.size(), count = pass.taps.count[y];
  const int32_t* const own_parts = &pass.parts[y];
  for (size_t x = 0; x < size; x += 64) {
    Sums sums;
    const int32_t* parts = own_parts;
    size_t tap = 0;
    do {
      __m512i weights[kParts], rows[kGroup];
      for (size_t i = 0; i < kParts; ++i) weights[i] = _mm512_set1_epi32(parts[i * stride]);
      for (size_t i = 0; i < kGroup; ++i) rows[i] = _mm512_loadu_si512(lines[tap + i] + x);
      const __m512i upper[] = {_mm512_unpacklo_epi8(rows[0], rows[1]),
                               _mm512_unpackhi_epi8(rows[0], rows[1])};
      const __m512i lower[] = {_mm512_unpacklo_epi8(rows[2], rows[3]),
                               _mm512_unpackhi_epi8(rows[2], rows[3])};
      for (size_t i = 0; i < 2; ++i) {
        sums.Add(2 * i, _mm512_unpacklo_epi16(upper[i], lower[i]), weights);
        sums.Add(2 * i + 1, _mm512_unpackhi_epi16(upper[i], lower[i]), weights);
      }
      parts += kParts * stride;
    } while ((tap += kGroup) < count);
    _mm512_storeu_si512(out + x, sums.Levels());
  }
}

}  // namespace

Pass::Across* PackAcrossAvx512(Pass& pass) {
  if (pass.taps.most > 32 || !AreClose(pass.taps, 16, 128 - kGroup)) return PackAcrossAvx2(pass);
  PackGroups(pass);
  return AreClose(pass.taps, 16, 64 - kGroup) ? Across<false> : Across<true>;
}

Pass::Down* PackDownAvx512(Pass& pass) {
  PackGroups(pass);
  return Down;
}

}  // namespace feedline::image

#endif
