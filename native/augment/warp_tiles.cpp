// Blends with AVX2 for any grid, a tile of the result at a time.
#include "augment/warp_blend.h"

#if defined(__x86_64__)
#include "augment/warp_lanes.h"

namespace feedline::augment {
namespace {

using namespace lanes;

// The side of a window, in pixels of the source.
constexpr int kWindow = 64;

// The part of the source that a tile of the result reads. Each entry holds a pixel and the three
// below it, so that one load of 16 bytes brings all taps.
template <int kChannels>
struct Window {
  // The spare entries keep the channels out of each other's sets in the cache.
  alignas(64) uint32_t entries[kChannels][kWindow * kWindow + 16];
  int64_t left, top, width, height;

  // Beyond the picture's edges, its outermost pixels repeat.
  FEEDLINE_AVX2 void Read(const Picture in) {
    const __m256i to_top = _mm256_setr_epi32(0x00ffffff, 0x01ffffff, 0x02ffffff, 0x03ffffff,
                                             0x04ffffff, 0x05ffffff, 0x06ffffff, 0x07ffffff);
    const int64_t first_row = top, rows = height;
    for (int64_t x = 0; x < width; x += 8) {
      const uint8_t* start = in.data + left + x;
      __m256i below[kChannels] = {};
      for (int64_t y = -3; y < rows; ++y) {
        const uint8_t* from =
            start + std::clamp<int64_t>(first_row + y + 3, 0, in.height - 1) * in.width;
        for (int c = 0; c < kChannels; ++c) {
          const __m256i pixels = _mm256_set1_epi64x(Unaligned<int64_t>(from + c * in.plane_stride));
          below[c] = _mm256_srli_epi32(below[c], 8) | _mm256_shuffle_epi8(pixels, to_top);
          if (y >= 0) Store(&entries[c][y * kWindow + x], below[c]);
        }
      }
    }
    for (int64_t x = 0; x < -left; ++x) CopyColumn(-left, x);
    for (int64_t x = in.width - left; x < width; ++x) CopyColumn(in.width - 1 - left, x);
  }

  void CopyColumn(int64_t from, int64_t to) {
    for (auto& plane : entries) {
      for (int64_t y = 0; y < height; ++y) plane[y * kWindow + to] = plane[y * kWindow + from];
    }
  }
};

// A rectangle of the result. Its width is a multiple of eight, and may pass the right edge.
struct Tile {
  int64_t left, top, width, height;

  // The first taps of its pixels that lie in a side of this length.
  Run FirstTaps(const GridAxis& axis, int64_t side) const {
    const auto [least, most] =
        std::minmax({axis.at(left, top), axis.at(left + width - 1, top),
                     axis.at(left, top + height - 1), axis.at(left + width - 1, top + height - 1)});
    return {FirstTap(std::max<int64_t>(least, 0)),
            FirstTap(std::min(most, side * kGridPixel - 1)) + 1};
  }
};

constexpr int kTile = 32;

// For each pixel of a tile's row, where in the window its taps are and where in the tables its
// weights are. All count bytes.
struct RowTaps {
  alignas(32) uint32_t entry[kTile], across[kTile], down[kTile];
};

// The places of a tile's row on one axis, counted from the window's first taps.
class RowPlaces {
 public:
  FEEDLINE_AVX2 RowPlaces(const GridAxis& axis, const Tile& tile, Run taps)
      : origin_(axis.at(tile.left, tile.top) + kToTaps - (taps.begin + 1) * kGridPixel),
        per_row_(axis.per_row),
        last_(_mm256_set1_epi32((taps.end - taps.begin) * kGridPixel - 1)) {
    for (int i = 0; i < kTile; ++i) columns_[i] = static_cast<uint32_t>(i * axis.per_column);
  }

  // Pixels that get the fill are kept within the window.
  FEEDLINE_AVX2 __m256i at(int column, int64_t row) const {
    const __m256i start = _mm256_set1_epi32(static_cast<int32_t>(origin_ + row * per_row_));
    return _mm256_min_epu32(_mm256_add_epi32(start, Load(&columns_[column])), last_);
  }

 private:
  int64_t origin_, per_row_;
  __m256i last_;
  uint32_t columns_[kTile];
};

// The phases, times the size of a table's entry.
template <int kEntryBits>
FEEDLINE_AVX2 __m256i PhaseBytes(__m256i places) {
  return _mm256_srli_epi32(places, kGridBits - kPhaseBits - kEntryBits) &
         _mm256_set1_epi32((kPhases - 1) << kEntryBits);
}

FEEDLINE_AVX2 void FindTaps(__m256i x, __m256i y, int column, RowTaps& taps) {
  static_assert(kWindow * sizeof(uint32_t) == 1 << 8);
  const __m256i entry = _mm256_slli_epi32(_mm256_srli_epi32(y, kGridBits), 8) |
                        _mm256_slli_epi32(_mm256_srli_epi32(x, kGridBits), 2);
  Store(&taps.entry[column], entry);
  Store(&taps.across[column], PhaseBytes<4>(x));
  Store(&taps.down[column], PhaseBytes<2>(y));
}

// Makes eight pixels of each channel.
template <int kChannels>
FEEDLINE_AVX2 FEEDLINE_INLINE inline void BlendEight(const Window<kChannels>& window,
                                                     const BlendWeights& weights,
                                                     const RowTaps& taps, int column, uint8_t* to,
                                                     int64_t plane_stride) {
  const auto* across = reinterpret_cast<const uint8_t*>(weights.across);
  const auto* down = reinterpret_cast<const uint8_t*>(weights.down);
  // A vector holds four parts of the sum of one pixel in its low half, and of another in its high.
  __m256i pairs[2][kChannels], previous[kChannels] = {};
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const int low = column + i, high = low + 4;
    const __m256i along = LoadHalves(across + taps.across[low], across + taps.across[high]);
    const __m256i vertical =
        _mm256_blend_epi32(_mm256_set1_epi32(Unaligned<int32_t>(down + taps.down[low])),
                           _mm256_set1_epi32(Unaligned<int32_t>(down + taps.down[high])), 0xf0);
    for (int c = 0; c < kChannels; ++c) {
      const auto* entries = reinterpret_cast<const uint8_t*>(window.entries[c]);
      const __m256i pixels = LoadHalves(entries + taps.entry[low], entries + taps.entry[high]);
      const __m256i parts = _mm256_madd_epi16(_mm256_maddubs_epi16(pixels, vertical), along);
      if (i % 2 == 1) {
        pairs[i / 2][c] = _mm256_add_epi32(_mm256_unpacklo_epi32(previous[c], parts),
                                           _mm256_unpackhi_epi32(previous[c], parts));
      }
      previous[c] = parts;
    }
  }
  __m256i levels[3] = {};
  for (int c = 0; c < kChannels; ++c) {
    const __m256i sums = _mm256_add_epi32(_mm256_unpacklo_epi64(pairs[0][c], pairs[1][c]),
                                          _mm256_unpackhi_epi64(pairs[0][c], pairs[1][c]));
    levels[c] = _mm256_srai_epi32(sums, kSumBits);
  }
  const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                            _mm256_packs_epi32(levels[2], levels[2]));
  alignas(32) uint64_t planes[4];
  Store(planes, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  for (int c = 0; c < kChannels; ++c) std::memcpy(to + c * plane_stride, &planes[c], 8);
}

template <int kChannels>
FEEDLINE_AVX2 void BlendTile(const Grid& grid, const BlendWeights& weights, const Tile tile,
                             const Run* runs, const Picture& in, const Picture out) {
  const Run columns = tile.FirstTaps(grid.x, in.width), rows = tile.FirstTaps(grid.y, in.height);
  if (columns.begin >= columns.end || rows.begin >= rows.end) return;
  Window<kChannels> window;
  window.left = columns.begin, window.width = columns.end - columns.begin + 3;
  window.top = rows.begin, window.height = rows.end - rows.begin;
  window.Read(in);
  const RowPlaces x(grid.x, tile, columns), y(grid.y, tile, rows);
  RowTaps taps[kTile];
  for (int64_t row = 0; row < tile.height; ++row) {
    for (int column = 0; column < tile.width; column += 8) {
      FindTaps(x.at(column, row), y.at(column, row), column, taps[row]);
    }
  }
  for (int64_t row = 0; row < tile.height; ++row) {
    uint8_t* to = out.data + (tile.top + row) * out.width + tile.left;
    const int64_t end = std::min(runs[row].end - tile.left, tile.width);
    for (int64_t column = std::max<int64_t>(runs[row].begin - tile.left, 0) & -8; column < end;
         column += 8) {
      BlendEight(window, weights, taps[row], column, to + column, out.plane_stride);
    }
  }
}

}  // namespace

bool BlendTiles(const Grid& grid, const BlendWeights& weights, const Picture& in,
                const Picture& out) {
  const int64_t spread = std::max(std::abs(grid.x.per_column) + std::abs(grid.x.per_row),
                                  std::abs(grid.y.per_column) + std::abs(grid.y.per_row));
  int64_t side = kTile;
  while (side > 0 && (side - 1) * spread > (kWindow - 5) * kGridPixel) side -= 8;
  if (side == 0) return false;
  for (int64_t top = 0; top < out.height; top += side) {
    const int64_t height = std::min(side, out.height - top);
    Run runs[kTile];
    for (int64_t row = 0; row < height; ++row) runs[row] = grid.Inside(top + row, in, out);
    // The last tile spills into the next row, so it comes first.
    for (int64_t left = (out.width - 1) / side * side; left >= 0; left -= side) {
      const Tile tile{left, top, std::min(side, (out.width - left + 7) & -8), height};
      for (int64_t channel = 0; channel < in.channels;) {
        Picture from = in, to = out;
        from.data = in.plane(channel), to.data = out.plane(channel);
        const bool three = channel + 3 <= in.channels;
        (three ? BlendTile<3> : BlendTile<1>)(grid, weights, tile, runs, from, to);
        channel += three ? 3 : 1;
      }
    }
  }
  return true;
}

}  // namespace feedline::augment
#endif
