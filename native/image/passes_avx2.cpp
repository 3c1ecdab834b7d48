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
FEEDLINE_INLINE inline uint32_t High(int32_t weight) { return (weight + 0x8000) >> 16 & 0xff; }

KERNEL __m256i Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

KERNEL __m128i LoadHalf(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

// These add in assembly, because GCC copies each sum to and fro around the intrinsic.
KERNEL __m256i AddProducts(__m256i sums, __m256i words, __m256i weights) {
  asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(words, weights)));
  return sums;
}

KERNEL __m256i AddByteProducts(__m256i sums, __m256i bytes, __m256i weights) {
  asm("vpaddw %1, %0, %0" : "+x"(sums) : "x"(_mm256_maddubs_epi16(bytes, weights)));
  return sums;
}

// For each pair of taps, a row of the outputs' low parts and a row of their high parts.
FEEDLINE_AVX2 void PackPairs(Pass& pass) {
  const FixedTaps& taps = pass.taps;
  const size_t size = taps.size, stride = taps.first.size();
  pass.groups = (taps.most + 1) / 2;
  pass.ClearParts(2 * pass.groups * stride);
  for (size_t tap = 0; tap < taps.most; ++tap) {
    const int32_t* weights = taps.weights(tap);
    int32_t *low = &pass.parts[tap / 2 * 2 * stride], *high = low + stride;
    const int place = tap % 2;
    for (size_t i = 0; i < size; ++i) {
      low[i] |= Low(weights[i]) << 16 * place;
      high[i] |= High(weights[i]) << 8 * place;
    }
  }
}

// For each output and each group of its taps, their low parts and then their high parts.
void PackLongGroups(Pass& pass) {
  const FixedTaps& taps = pass.taps;
  pass.groups = (taps.most + kLongGroup - 1) / kLongGroup;
  pass.ClearParts(taps.size * pass.groups * kLongGroup);
  for (size_t x = 0; x < taps.size; ++x) {
    for (size_t tap = 0, count = taps.count[x]; tap < count; ++tap) {
      const int32_t weight = taps.weights(tap)[x];
      int32_t* group = &pass.parts[(x * pass.groups + tap / kLongGroup) * kLongGroup];
      group[tap % kLongGroup / 2] |= Low(weight) << tap % 2 * 16;
      group[(kLongGroup + tap % kLongGroup) / 2] |= Low(static_cast<int8_t>(High(weight)))
                                                    << tap % 2 * 16;
    }
  }
}

// What `AcrossWindows` needs for eight outputs, in rows of eight numbers: where each window begins,
// the places of each output's first four pixels in its window, and three rows for each four taps.
// Those hold the low parts of the even taps, those of the odd taps, and all the high parts.
FEEDLINE_AVX2 void PackWindows(Pass& pass, size_t windows) {
  const FixedTaps& taps = pass.taps;
  pass.groups = (taps.most + 3) / 4;
  const size_t rows = 2 + 3 * pass.groups, sharing = 8 / windows;
  pass.ClearParts(RoundUp(taps.size, 8) * rows);
  for (size_t x = 0; x < taps.size; x += 8) {
    int32_t* parts = pass.parts + x * rows;
    for (size_t window = 0; window < windows; ++window) {
      const int32_t* first = &taps.first[x + window * sharing];
      const int32_t start = parts[window] = std::min(first[0], first[sharing - 1]);
      int32_t* places = parts + 8 + window * sharing;
      for (size_t i = 0; i < sharing; ++i) places[i] = (first[i] - start) * 0x01010101 + 0x03020100;
    }
    for (size_t tap = 0; tap < taps.most; ++tap) {
      const int32_t* __restrict weights = taps.weights(tap) + x;
      int32_t* __restrict group = parts + 8 * (2 + tap / 4 * 3);
      for (size_t i = 0; i < 8; ++i) {
        group[tap % 2 * 8 + i] |= Low(weights[i]) << tap % 4 / 2 * 16;
        group[16 + i] |= High(weights[i]) << tap % 4 * 8;
      }
    }
  }
}

// Four pixels for each of eight outputs.
template <size_t kWindows>
KERNEL __m256i Pick(const uint8_t* row, const ptrdiff_t (&starts)[kWindows], __m256i places) {
  __m256i picked[kWindows / 2];
  for (size_t i = 0; i < kWindows / 2; ++i) {
    const __m256i both =
        _mm256_setr_m128i(LoadHalf(row + starts[i]), LoadHalf(row + starts[kWindows / 2 + i]));
    picked[i] = _mm256_shuffle_epi8(both, places);
  }
  return kWindows == 2 ? picked[0] : _mm256_blend_epi32(picked[0], picked[kWindows / 2 - 1], 0xcc);
}

// Eight outputs to a vector. They pick their pixels from two or four windows of 16 bytes.
template <size_t kWindows>
FEEDLINE_AVX2 void AcrossWindows(const Pass& pass, const uint8_t* in, size_t in_stride, size_t rows,
                                 uint8_t* out, size_t out_stride) {
  const size_t width = pass.taps.size, groups = pass.groups;
  for (size_t row = 0; row < rows; row += kRowBlock) {
    const int32_t* parts = pass.parts;
    for (size_t x = 0; x < width; x += 8) {
      ptrdiff_t starts[kWindows];
      std::copy_n(parts, kWindows, starts);
      const __m256i places = Load(parts + 8);
      parts += 16;
      __m256i low[kRowBlock] = {}, high[kRowBlock] = {};
      const uint8_t* pixels = in + row * in_stride;
      size_t group = 0;
      do {
        for (size_t i = 0; i < kRowBlock; ++i) {
          const __m256i bytes = Pick(pixels + i * in_stride, starts, places);
          low[i] = AddProducts(low[i], bytes & _mm256_set1_epi16(0xff), Load(parts));
          low[i] = AddProducts(low[i], _mm256_srli_epi16(bytes, 8), Load(parts + 8));
          high[i] = AddByteProducts(high[i], bytes, Load(parts + 16));
        }
        pixels += 4;
        parts += 24;
      } while (++group < groups);
      for (size_t i = 0; i < kRowBlock; ++i) {
        // The upper word gathers both words of the high parts' sum, and the low parts' carry.
        const __m256i both = _mm256_add_epi16(high[i], _mm256_slli_epi32(high[i], 16));
        high[i] = _mm256_srai_epi32(_mm256_add_epi16(both, low[i]), 16);
      }
      const __m256i rounding_shift = _mm256_set1_epi16(1 << (15 - kHighBits));
      const __m256i mixed = _mm256_packus_epi16(
          _mm256_mulhrs_epi16(_mm256_packs_epi32(high[0], high[1]), rounding_shift),
          _mm256_mulhrs_epi16(_mm256_packs_epi32(high[2], high[3]), rounding_shift));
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
  const int32_t *first = pass.taps.first.data(), *all_parts = pass.parts;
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
        high[i] = AddByteProducts(high[i], pairs[i], high_weights);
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
  for (const size_t windows : {2, 4}) {
    if (pass.taps.most > 32 || !AreClose(pass.taps, 8 / windows, 16 - 4)) continue;
    PackWindows(pass, windows);
    return windows == 2 ? AcrossWindows<2> : AcrossWindows<4>;
  }
  PackLongGroups(pass);
  return AcrossLongGroups;
}

Pass::Down* PackDownAvx2(Pass& pass) {
  PackPairs(pass);
  return Down;
}

}  // namespace feedline::image

#endif
