// Inner loops for arrays that are stored as rows and chunks.
#pragma once

#include "common/span.h"

namespace feedline::chunks {

constexpr int kEndOfFile = -1;

// Fills the equal rows of `out` from `offsets` of a file, neighbours in one call. Returns 0,
// kEndOfFile or an errno. Files are never mapped, since one that shrank would raise a signal.
int ReadRows(int descriptor, Span<const int64_t> offsets, Span<uint8_t> out);

// Undoes HDF5's shuffle filter, which stores the first byte of every item, then the second...
// Both spans have one size, a multiple of `item_size`.
void Unshuffle(Bytes shuffled, size_t item_size, Span<uint8_t> out);

// How many bytes an LZF stream decodes to, or -1 if it ends within a code.
int64_t LzfSize(Bytes packed);

}  // namespace feedline::chunks
