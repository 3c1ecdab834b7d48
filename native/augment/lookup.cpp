#include "augment/lookup.h"

#include <algorithm>

#include "augment/levels.h"
#include "augment/levels_avx2.h"
#include "image/dispatch.h"

namespace feedline::augment {
namespace {

#if defined(__x86_64__)
FEEDLINE_AVX512_BYTES void LookUpAvx512(const Table& table, uint8_t* plane, int64_t count) {
  __m512i parts[4];
  for (int k = 0; k < 4; ++k) parts[k] = _mm512_loadu_si512(&table[64 * k]);
  for (int64_t i = 0; i < count; i += 64) {
    const __m512i levels = _mm512_loadu_si512(plane + i);
    const __m512i dark = _mm512_permutex2var_epi8(parts[0], levels, parts[1]);
    const __m512i light = _mm512_permutex2var_epi8(parts[2], levels, parts[3]);
    _mm512_storeu_si512(plane + i,
                        _mm512_mask_blend_epi8(_mm512_movepi8_mask(levels), dark, light));
  }
}

// A shuffle looks up 16 entries, and gives zero for a negative index. So each half of the table is
// cut into eight parts, each stored as its XOR with the part before. The index falls by 16 from one
// part to the next, and the XOR of all that it finds is the entry.
FEEDLINE_AVX2 void LookUpAvx2(const Table& table, uint8_t* plane, int64_t count) {
  const auto* rows = reinterpret_cast<const __m128i*>(table.data());
  __m256i parts[16];
  for (int k = 0; k < 16; ++k) {
    const __m128i before = k % 8 == 0 ? _mm_setzero_si128() : _mm_loadu_si128(rows + k - 1);
    parts[k] = _mm256_broadcastsi128_si256(_mm_loadu_si128(rows + k) ^ before);
  }
  for (int64_t i = 0; i < count; i += 32) {
    const __m256i levels = avx2::Load(plane + i);
    __m256i index = levels & _mm256_set1_epi8(127);
    __m256i dark = _mm256_setzero_si256(), light = dark;
    for (int k = 0; k < 8; ++k) {
      dark ^= _mm256_shuffle_epi8(parts[k], index);
      light ^= _mm256_shuffle_epi8(parts[8 + k], index);
      index = _mm256_subs_epi8(index, _mm256_set1_epi8(16));
    }
    avx2::Store(plane + i, _mm256_blendv_epi8(dark, light, levels));
  }
}

FEEDLINE_AVX2 void BlendAvx2(int base, float factor, const Picture& picture) {
  const avx2::Blender blend(factor);
  const __m256i bases = _mm256_set1_epi16(static_cast<int16_t>(base));
  for (int64_t channel = 0, count = picture.pixels(); channel < picture.channels; ++channel) {
    uint8_t* plane = picture.plane(channel);
    for (int64_t i = 0; i < count; i += 32) {
      avx2::Store(plane + i, blend({bases, bases}, avx2::Widen(avx2::Load(plane + i))));
    }
  }
}
#endif

}  // namespace

void LookUp(const Table& table, uint8_t* plane, int64_t count) {
#if defined(__x86_64__)
  if (image::HasAvx512Bytes()) return LookUpAvx512(table, plane, count);
  if (image::HasVectors()) return LookUpAvx2(table, plane, count);
#endif
  for (int64_t i = 0; i < count; ++i) plane[i] = table[plane[i]];
}

void BlendLevels(int base, float factor, const Picture& picture) {
#if defined(__x86_64__)
  // Without byte permutations, computing the levels is faster than looking them up.
  if (image::HasVectors() && !image::HasAvx512Bytes()) return BlendAvx2(base, factor, picture);
#endif
  Table table;
  for (int level = 0; level < 256; ++level) table[level] = Blend(base, level, factor);
  for (int64_t c = 0; c < picture.channels; ++c) LookUp(table, picture.plane(c), picture.pixels());
}

Histogram CountLevels(const uint8_t* plane, int64_t count) {
  // Neighbours often have the same level. With counters of their own, they do not wait for each
  // other.
  constexpr int kWays = 8;
  constexpr int64_t kMostAtOnce = int64_t{1} << 30;
  Histogram histogram{};
  int64_t i = 0;
  while (count - i >= kWays) {
    uint32_t counters[256][kWays] = {};
    for (const int64_t last = std::min(count, i + kMostAtOnce) - kWays; i <= last; i += kWays) {
      for (int way = 0; way < kWays; ++way) ++counters[plane[i + way]][way];
    }
    for (int level = 0; level < 256; ++level) {
      for (const uint32_t counter : counters[level]) histogram[level] += counter;
    }
  }
  for (; i < count; ++i) ++histogram[plane[i]];
  return histogram;
}

std::pair<int, int> FindExtremes(const uint8_t* plane, int64_t count) {
  return image::Vectorized([=]() FEEDLINE_INLINE {
    uint8_t lowest = 255, highest = 0;
    for (int64_t i = 0; i < count; ++i) {
      lowest = std::min(lowest, plane[i]);
      highest = std::max(highest, plane[i]);
    }
    return std::pair<int, int>(lowest, highest);
  });
}

}  // namespace feedline::augment
