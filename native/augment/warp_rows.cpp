// Blends with AVX2 where all pixels of a row share their weights: shifts, and shears along x.
#include "augment/warp_blend.h"

#if defined(__x86_64__)
#include <vector>

#include "augment/warp_lanes.h"

namespace feedline::augment {
namespace {

using namespace lanes;

// The sums down the columns span 48,960, so they fit 16 bits once this is added.
constexpr int kColumnBias = 128 << kDownBits;

FEEDLINE_AVX2 __m256i Twice(int low, int high) {
  return _mm256_unpacklo_epi16(_mm256_set1_epi16(low), _mm256_set1_epi16(high));
}

// Sums four rows of a plane from `top` on, for the columns of a run.
FEEDLINE_AVX2 void SumColumns(const Picture& in, int64_t channel, int64_t top, const int8_t* down,
                              Run run, int16_t* sums) {
  const uint8_t* lines[4];
  __m256i factors[4];
  for (int tap = 0; tap < 4; ++tap) {
    lines[tap] = in.plane(channel) + std::clamp<int64_t>(top + tap, 0, in.height - 1) * in.width;
    factors[tap] = _mm256_set1_epi16(down[tap]);
  }
  for (int64_t x = run.begin; x < run.end; x += 16) {
    __m256i sum = _mm256_set1_epi16(kColumnBias);
    for (int tap = 0; tap < 4; ++tap) {
      const __m256i pixels = _mm256_cvtepu8_epi16(LoadHalf(lines[tap] + x));
      sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(pixels, factors[tap]));
    }
    Store(sums + x, sum);
  }
}

// Makes `count` pixels, and up to 15 more, each from four neighbouring sums.
FEEDLINE_AVX2 void SumAlong(const int16_t* sums, const int16_t* across, int64_t count,
                            uint8_t* to) {
  const __m256i first = Twice(across[0], across[2]), second = Twice(across[4], across[6]);
  const __m256i bias = _mm256_set1_epi16(kColumnBias >> kDownBits);
  for (int64_t x = 0; x < count; x += 16) {
    __m256i halves[2];  // the even pixels and the odd ones
    for (int odd = 0; odd < 2; ++odd) {
      halves[odd] = _mm256_add_epi32(_mm256_madd_epi16(Load(sums + x + odd), first),
                                     _mm256_madd_epi16(Load(sums + x + odd + 2), second));
    }
    const __m256i high = _mm256_blend_epi16(_mm256_srli_epi32(halves[0], 16), halves[1], 0xaa);
    const __m256i levels = _mm256_add_epi16(_mm256_srai_epi16(high, kSumBits - 16), bias);
    StoreHalf(to + x, _mm_packus_epi16(_mm256_castsi256_si128(levels),
                                       _mm256_extracti128_si256(levels, 1)));
  }
}

}  // namespace

void BlendRows(const Grid& grid, const BlendWeights& weights, const Picture& in,
               const Picture& out) {
  const int64_t room = in.width + 32;
  std::vector<int16_t> memory(room * in.channels);
  for (int64_t row = 0; row < out.height; ++row) {
    const Run run = grid.Inside(row, in, out);
    if (run.begin == run.end) continue;
    const int64_t x = grid.x.at(run.begin, row), y = grid.y.at(run.begin, row);
    const int64_t left = FirstTap(x), count = run.end - run.begin;
    const Run read{std::max<int64_t>(left, 0), std::min(left + count + 3, in.width)};
    for (int64_t channel = 0; channel < in.channels; ++channel) {
      int16_t* sums = &memory[channel * room + 2];
      SumColumns(in, channel, FirstTap(y), weights.down[Phase(y)], read, sums);
      sums[-2] = sums[-1] = sums[0];
      sums[in.width] = sums[in.width + 1] = sums[in.width - 1];
    }
    // Loads that straddle two recent stores are slow, so each channel waits for the others.
    for (int64_t channel = 0; channel < in.channels; ++channel) {
      SumAlong(&memory[channel * room + 2 + left], weights.across[Phase(x)], count,
               out.plane(channel) + row * out.width + run.begin);
    }
  }
}

}  // namespace feedline::augment
#endif
