// Bilinear and bicubic warps of 8-bit pictures.
//
// A pixel is a weighted sum of 4 x 4 others. The weights are integers and the sum is exact, so each
// kernel may add it up in its own order. Only the result is cut to a whole level, as in Pillow.
#pragma once

#include "augment/warp_grid.h"

namespace feedline::augment {

// A place between two pixels is rounded to one of `kPhases`.
constexpr int kPhaseBits = 9, kPhases = 1 << kPhaseBits;
constexpr int kDownBits = 7, kAcrossBits = 14, kSumBits = kDownBits + kAcrossBits;

// The four weights of each phase. All are negated, because a signed byte holds -128 but not 128.
struct BlendWeights {
  alignas(16) int16_t across[kPhases][8];  // Each is there twice.
  int8_t down[kPhases][4];
};

// Added to a coordinate, this makes its whole part the second of the four pixels.
constexpr int64_t kToTaps = (kGridPixel >> (kPhaseBits + 1)) - kGridPixel / 2;

inline int64_t FirstTap(int64_t place) { return ((place + kToTaps) >> kGridBits) - 1; }
inline int Phase(int64_t place) {
  return ((place + kToTaps) >> (kGridBits - kPhaseBits)) & (kPhases - 1);
}

void WarpBlended(const Grid& grid, Resampling resampling, const uint8_t* fill, const Picture& in,
                 const Picture& out);

#if defined(__x86_64__)
// These need AVX2, and leave any values in the pixels that get the fill.
void BlendRows(const Grid& grid, const BlendWeights& weights, const Picture& in,
               const Picture& out);
// Returns false, and does nothing, if the grid shrinks the picture too much.
bool BlendTiles(const Grid& grid, const BlendWeights& weights, const Picture& in,
                const Picture& out);
#endif

}  // namespace feedline::augment
