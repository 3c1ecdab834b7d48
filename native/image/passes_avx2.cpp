// A weight is `high * 2^16 + low`, where both parts are signed and `high` fits in a byte.
#if defined(__x86_64__)

#include <algorithm>
#include <cstring>

#include "image/intrinsics.h"
#include "image/passes.h"

#define KERNEL FEEDLINE_AVX2 FEEDLINE_INLINE inline

namespace feedline::image {
namespace {

constexpr int kHighBits = kWeightBits - 16;  // after the point, in a sum of high parts
constexpr int32_t kHighHalf = 1 << (kHighBits - 1);
constexpr size_t kLongGroup = 16;

FEEDLINE_INLINE inline uint32_t Low(int32_t weight) { return weight & 0xffff; }
FEEDLINE_INLINE inline uint32_t High(int32_t weight) { return (weight + 0x8000) >> 16 & 0xffff; }

KERNEL __m256i Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

KERNEL __m128i LoadHalf(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

KERNEL __m256i AddProducts(__m256i sums, __m256i words, __m256i weights) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(words, weights));
}

// For each pair of taps, a row of the outputs' low parts and a row of their high parts.
template <int kHighWidth>
FEEDLINE_AVX2 void PackPairs(Pass& pass) {
  const FixedTaps& taps = pass.taps;
  const size_t size = taps.size, stride = taps.first.size();
  pass.groups = (taps.most + 1) / 2;
  pass.parts.assign(2 * pass.groups * stride, 0);
  for (size_t tap = 0; tap < taps.most; ++tap) {
    const int32_t* weights = taps.weights(tap);
    int32_t *low = &pass.parts[tap / 2 * 2 * stride], *high = low + stride;
    const int place = tap % 2;
    for (size_t i = 0; i < size; ++i) {
      low[i] |= Low(weights[i]) << 16 * place;
      high[i] |= (High(weights[i]) & ((1 << kHighWidth) - 1)) << kHighWidth * place;
    }
  }
}

// For each output and each group of its taps, their low parts and then their high parts.
void PackLongGroups(Pass& pass) {
  const FixedTaps& taps = pass.taps;
  pass.groups = (taps.most + kLongGroup - 1) / kLongGroup;
  pass.parts.assign(taps.size * pass.groups * kLongGroup, 0);
  for (size_t x = 0; x < taps.size; ++x) {
    for (size_t tap = 0, count = taps.count[x]; tap < count; ++tap) {
      const int32_t weight = taps.weights(tap)[x];
      int32_t* group = &pass.parts[(x * pass.groups + tap / kLongGroup) * kLongGroup];
      group[tap % kLongGroup / 2] |= Low(weight) << tap % 2 * 16;
      group[(kLongGroup + tap % kLongGroup) / 2] |= High(weight) << tap % 2 * 16;
    }
  }
}

// Eight outputs to a vector. Each half picks the pixels of its four from a window of 16 bytes.
FEEDLINE_AVX2 void AcrossWindows(const Pass& pass, const uint8_t* in, size_t in_stride, size_t rows,
                                 uint8_t* out, size_t out_stride) {
  const size_t width = pass.taps.size, stride = pass.taps.first.size(), groups = pass.groups;
  const int32_t *first = pass.taps.first.data(), *all_parts = pass.parts.data();
  for (size_t x = 0; x < width; x += 8) {
    const int32_t left = std::min(first[x], first[x + 3]);
    const int32_t right = std::min(first[x + 4], first[x + 7]);
    const __m256i offsets = _mm256_sub_epi32(
        Load(first + x), _mm256_setr_m128i(_mm_set1_epi32(left), _mm_set1_epi32(right)));
    // A pixel and the next, each widened to a word.
    const __m256i places = _mm256_add_epi32(
        _mm256_or_si256(offsets, _mm256_slli_epi32(offsets, 16)), _mm256_set1_epi32(0x80018000));
    for (size_t row = 0; row < rows; row += kRowBlock) {
      __m256i low[kRowBlock], high[kRowBlock];
      for (size_t i = 0; i < kRowBlock; ++i) {
        low[i] = _mm256_set1_epi32(kHalfLevel);
        high[i] = _mm256_setzero_si256();
      }
      const uint8_t* pixels = in + row * in_stride;
      const int32_t* parts = all_parts + x;
      size_t group = 0;
      do {
        const __m256i low_weights = Load(parts), high_weights = Load(parts + stride);
        for (size_t i = 0; i < kRowBlock; ++i) {
          const __m256i windows = _mm256_setr_m128i(LoadHalf(pixels + i * in_stride + left),
                                                    LoadHalf(pixels + i * in_stride + right));
          const __m256i words = _mm256_shuffle_epi8(windows, places);
          low[i] = AddProducts(low[i], words, low_weights);
          high[i] = AddProducts(high[i], words, high_weights);
        }
        pixels += 2;
        parts += 2 * stride;
      } while (++group < groups);
      for (size_t i = 0; i < kRowBlock; ++i) {
        high[i] = _mm256_add_epi32(high[i], _mm256_srai_epi32(low[i], 16));
      }
      const __m256i mixed =
          _mm256_packus_epi16(_mm256_srai_epi16(_mm256_packs_epi32(high[0], high[1]), kHighBits),
                              _mm256_srai_epi16(_mm256_packs_epi32(high[2], high[3]), kHighBits));
      uint64_t levels[kRowBlock];
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(levels),
          _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
      for (size_t i = 0; i < kRowBlock; ++i) {
        std::memcpy(out + (row + i) * out_stride + x, &levels[i], 8);
      }
    }
  }
}

// For strong reductions: a vector holds 16 taps of one output.
FEEDLINE_AVX2 void AcrossLongGroups(const Pass& pass, const uint8_t* in, size_t in_stride,
                                    size_t rows, uint8_t* out, size_t out_stride) {
  const size_t width = pass.taps.size, groups = pass.groups;
  const int32_t *first = pass.taps.first.data(), *all_parts = pass.parts.data();
  for (size_t row = 0; row < rows; row += kRowBlock) {
    const int32_t* parts = all_parts;
    for (size_t x = 0; x < width; ++x) {
      __m256i low[kRowBlock] = {}, high[kRowBlock] = {};
      const uint8_t* pixels = in + row * in_stride + first[x];
      size_t group = 0;
      do {
        const __m256i low_weights = Load(parts), high_weights = Load(parts + kLongGroup / 2);
        for (size_t i = 0; i < kRowBlock; ++i) {
          const __m256i words = _mm256_cvtepu8_epi16(LoadHalf(pixels + i * in_stride));
          low[i] = AddProducts(low[i], words, low_weights);
          high[i] = AddProducts(high[i], words, high_weights);
        }
        pixels += kLongGroup;
        parts += kLongGroup;
      } while (++group < groups);
      for (size_t i = 0; i < kRowBlock; ++i) {
        low[i] = _mm256_add_epi32(low[i], _mm256_slli_epi32(high[i], 16));
      }
      const __m256i halves =
          _mm256_hadd_epi32(_mm256_hadd_epi32(low[0], low[1]), _mm256_hadd_epi32(low[2], low[3]));
      __m128i sums =
          _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
      sums = _mm_srai_epi32(_mm_add_epi32(sums, _mm_set1_epi32(kHalfLevel)), kWeightBits);
      sums = _mm_packs_epi32(sums, sums);
      const uint32_t levels = _mm_cvtsi128_si32(_mm_packus_epi16(sums, sums));
      for (size_t i = 0; i < kRowBlock; ++i) out[(row + i) * out_stride + x] = levels >> 8 * i;
    }
  }
}

// Only 16 bits of the high parts' sum count, so it is kept in words, twice as many to a vector.
FEEDLINE_AVX2 void Down(const Pass& pass, size_t y, const uint8_t* const* lines, size_t size,
                        uint8_t* out) {
  const size_t stride = pass.taps.first.size(), count = pass.taps.count[y];
  const int32_t* const own_parts = &pass.parts[y];
  const __m256i zero = _mm256_setzero_si256();
  for (size_t x = 0; x < size; x += 32) {
    __m256i low[4] = {}, high[2] = {_mm256_set1_epi16(kHighHalf), _mm256_set1_epi16(kHighHalf)};
    const int32_t* parts = own_parts;
    size_t tap = 0;
    do {
      const __m256i low_weights = _mm256_set1_epi32(parts[0]);
      const __m256i high_weights = _mm256_set1_epi16(static_cast<int16_t>(parts[stride]));
      const __m256i upper = Load(lines[tap] + x), lower = Load(lines[tap + 1] + x);
      const __m256i pairs[] = {_mm256_unpacklo_epi8(upper, lower),
                               _mm256_unpackhi_epi8(upper, lower)};
      for (int i = 0; i < 2; ++i) {
        high[i] = _mm256_add_epi16(high[i], _mm256_maddubs_epi16(pairs[i], high_weights));
        low[2 * i] = AddProducts(low[2 * i], _mm256_unpacklo_epi8(pairs[i], zero), low_weights);
        low[2 * i + 1] =
            AddProducts(low[2 * i + 1], _mm256_unpackhi_epi8(pairs[i], zero), low_weights);
      }
      parts += 2 * stride;
    } while ((tap += 2) < count);
    for (int i = 0; i < 2; ++i) {
      const __m256i carries = _mm256_packs_epi32(_mm256_srai_epi32(low[2 * i], 16),
                                                 _mm256_srai_epi32(low[2 * i + 1], 16));
      high[i] = _mm256_srai_epi16(_mm256_add_epi16(high[i], carries), kHighBits);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + x), _mm256_packus_epi16(high[0], high[1]));
  }
}

}  // namespace

Pass::Across* PackAcrossAvx2(Pass& pass) {
  // A lone output is close to itself, however many taps it has.
  if (pass.taps.most <= 32 && AreClose(pass.taps, 4, 16 - 2)) {
    PackPairs<16>(pass);
    return AcrossWindows;
  }
  PackLongGroups(pass);
  return AcrossLongGroups;
}

Pass::Down* PackDownAvx2(Pass& pass) {
  PackPairs<8>(pass);
  return Down;
}

}  // namespace feedline::image

#endif
