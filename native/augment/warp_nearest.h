// Warps that only move samples, of any size.
#pragma once

#include "augment/warp_grid.h"

namespace feedline::augment {

void WarpNearest(Step step, const uint8_t* fill, const Picture& in, const Picture& out);

#if defined(__x86_64__)
// These need AVX2 and samples of one byte. They return false, and do nothing, for other grids.

// For quarter turns that need no fill.
bool TransposeBytes(const Grid& grid, const Picture& in, const Picture& out);
// For grids whose neighbours in a row are at most one pixel apart on each axis.
bool ShuffleBytes(const Grid& grid, const uint8_t* fill, const Picture& in, const Picture& out);
#endif

}  // namespace feedline::augment
