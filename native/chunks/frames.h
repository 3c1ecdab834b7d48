// Whether the stored chunks of HDF5's filter plugins are whole, and decode to `size` bytes. The
// plugins trust their headers, or ignore their decoders' errors.
#pragma once

#include "common/span.h"

namespace feedline::chunks {

// One Zstandard frame. Its blocks are not looked into, and it need not declare a size.
bool IsZstdChunk(Bytes packed, uint64_t size);

bool IsLz4Chunk(Bytes packed, uint64_t size);

// With blocks of Zstandard, or else of LZ4.
bool IsBitshuffleChunk(Bytes packed, uint64_t size, uint64_t item_size, bool zstd);

}  // namespace feedline::chunks
