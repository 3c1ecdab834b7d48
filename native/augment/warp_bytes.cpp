// Nearest neighbour with AVX2, for samples of one byte.
#include "augment/warp_nearest.h"

#if defined(__x86_64__)
#include "augment/warp_lanes.h"

namespace feedline::augment {
namespace {

using namespace lanes;

// The pixels in half a vector.
constexpr int kHalf = 16;

FEEDLINE_AVX2 void TransposeSquare(const uint8_t* from, int64_t from_stride, uint8_t* to,
                                   int64_t to_stride) {
  // Row i shares a vector with row i + 8. Three rounds of interleaving transpose both halves.
  __m256i rows[8], next[8];
  for (int i = 0; i < 8; ++i) {
    rows[i] = LoadHalves(from + i * from_stride, from + (i + 8) * from_stride);
  }
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 4; ++i) {
      next[2 * i] = _mm256_unpacklo_epi8(rows[i], rows[i + 4]);
      next[2 * i + 1] = _mm256_unpackhi_epi8(rows[i], rows[i + 4]);
    }
    for (int i = 0; i < 8; ++i) rows[i] = next[i];
  }
  for (int i = 0; i < 8; ++i) {
    const __m256i two = _mm256_permute4x64_epi64(rows[i], 0xd8);
    StoreHalf(to + 2 * i * to_stride, _mm256_castsi256_si128(two));
    StoreHalf(to + (2 * i + 1) * to_stride, _mm256_extracti128_si256(two, 1));
  }
}

// One coordinate of 16 neighbours in a row, counted from the least of them.
class Neighbours {
 public:
  FEEDLINE_AVX2 explicit Neighbours(const GridAxis& axis)
      : step_(axis.per_column), back_(std::min<int64_t>(0, (kHalf - 1) * step_)) {
    for (int i = 0; i < kHalf; ++i)
      places_[i / 4][i % 4] = places_[i / 4][i % 4 + 4] = i * step_ - back_;
  }

  // The most pixels that they can touch.
  int span() const { return ((kGridPixel - 1 + (kHalf - 1) * std::abs(step_)) >> kGridBits) + 1; }

  // For two groups of neighbours from `place` on: the first pixel that each group touches, and a
  // byte for each neighbour that says how far from that it lies.
  FEEDLINE_AVX2 __m256i Find(int64_t place, int64_t (&firsts)[2]) const {
    const int64_t low = place + back_, high = low + kHalf * step_;
    firsts[0] = low >> kGridBits, firsts[1] = high >> kGridBits;
    const __m256i starts = _mm256_blend_epi32(_mm256_set1_epi32(low & (kGridPixel - 1)),
                                              _mm256_set1_epi32(high & (kGridPixel - 1)), 0xf0);
    __m256i whole[4];
    for (int i = 0; i < 4; ++i) {
      whole[i] = _mm256_srli_epi32(_mm256_add_epi32(starts, Load(places_[i])), kGridBits);
    }
    return _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                               _mm256_packs_epi32(whole[2], whole[3]));
  }

 private:
  int64_t step_, back_;
  int32_t places_[4][8];
};

// Makes the pixels of a run, and up to 31 more. Each group of 16 lies in a square of 16 x 16 of the
// source, and picks its pixels from one row of that after another.
template <int kChannels>
FEEDLINE_AVX2 void ShuffleRun(const Grid& grid, const Neighbours& across, const Neighbours& down,
                              int64_t row, Run run, const Picture in, const Picture out) {
  const int span = down.span();
  for (int64_t column = run.begin; column < run.end; column += 2 * kHalf) {
    int64_t lefts[2], tops[2];
    __m256i places = across.Find(grid.x.at(column, row), lefts) |
                     _mm256_slli_epi16(down.Find(grid.y.at(column, row), tops), 4);
    __m256i pixels[kChannels] = {};
    for (int line = 0; line < span; ++line) {
      const uint8_t* from[2];
      for (int half = 0; half < 2; ++half) {
        // Only pixels that get the fill lie in rows beyond the picture.
        const uint64_t y = std::min<uint64_t>(tops[half] + line, in.height - 1);
        from[half] = in.data + y * in.width + lefts[half];
      }
      // This sets the high bit, which picks nothing, for all places in other lines.
      const __m256i picks = _mm256_adds_epu8(places, _mm256_set1_epi8(0x70));
      places = _mm256_sub_epi8(places, _mm256_set1_epi8(kHalf));
      for (int c = 0; c < kChannels; ++c) {
        const int64_t plane = c * in.plane_stride;
        pixels[c] |= _mm256_shuffle_epi8(LoadHalves(from[0] + plane, from[1] + plane), picks);
      }
    }
    for (int c = 0; c < kChannels; ++c) Store(out.plane(c) + row * out.width + column, pixels[c]);
  }
}

}  // namespace

bool TransposeBytes(const Grid& grid, const Picture& in, const Picture& out) {
  if (grid.x.per_column != 0 || std::abs(grid.x.per_row) != kGridPixel || grid.y.per_row != 0 ||
      std::abs(grid.y.per_column) != kGridPixel || std::min(out.height, out.width) < kHalf) {
    return false;
  }
  const bool backwards = grid.x.per_row < 0;
  const int64_t from_stride = grid.y.per_column < 0 ? -in.width : in.width;
  for (int64_t channel = 0; channel < in.channels; ++channel) {
    // The last square of each row and column overlaps the one before it.
    for (int64_t top = 0; top < out.height; top += kHalf) {
      const int64_t row = std::min(top, out.height - kHalf) + (backwards ? kHalf - 1 : 0);
      for (int64_t left = 0; left < out.width; left += kHalf) {
        const int64_t column = std::min(left, out.width - kHalf);
        const int64_t x = grid.x.at(column, row) >> kGridBits;
        const int64_t y = grid.y.at(column, row) >> kGridBits;
        TransposeSquare(in.plane(channel) + y * in.width + x, from_stride,
                        out.plane(channel) + row * out.width + column,
                        backwards ? -out.width : out.width);
      }
    }
  }
  return true;
}

bool ShuffleBytes(const Grid& grid, const uint8_t* fill, const Picture& in, const Picture& out) {
  if (std::max(std::abs(grid.x.per_column), std::abs(grid.y.per_column)) > kGridPixel) return false;
  const Neighbours across(grid.x), down(grid.y);
  for (int64_t row = 0; row < out.height; ++row) {
    const Run run = grid.Inside(row, in, out);
    for (int64_t channel = 0; channel < in.channels;) {
      Picture from = in, to = out;
      from.data = in.plane(channel), to.data = out.plane(channel);
      const bool three = channel + 3 <= in.channels;
      (three ? ShuffleRun<3> : ShuffleRun<1>)(grid, across, down, row, run, from, to);
      channel += three ? 3 : 1;
    }
    FillAround(run, row, fill, out);
  }
  return true;
}

}  // namespace feedline::augment
#endif
