// Rows and boxes of an array that is stored in chunks of one shape.
#pragma once

#include <vector>

#include "chunks/filters.h"
#include "common/span.h"

namespace feedline::chunks {

using Shape = std::vector<int64_t>;

// Chunks are numbered in C order. A slab is all the chunks that hold the same rows.
struct Grid {
  // Throws std::invalid_argument if the parts disagree, or if a count or size would overflow.
  Grid(Shape shape, Shape steps, Encoding encoding);

  const Shape shape, steps;
  const Encoding encoding;
  // The chunks along each axis, in a slab, and in all.
  Shape counts;
  int64_t per_slab = 1, total;
  int64_t chunk_bytes, row_bytes;
};

// A row of the array, and which row of the output it is to fill.
struct WantedRow {
  int64_t row, place;
};

// Memory for a part of the array. Its steps are in bytes.
struct Box {
  uint8_t* data;
  Shape start, sizes, steps;
};

// For one thread. A method says no if a chunk is absent or not sound, and its outputs are then
// undefined. It throws std::invalid_argument for arguments that do not fit the grid.
class GridReader {
 public:
  // The entries are sorted by their numbers.
  GridReader(const Grid& grid, Span<const Entry> entries, Stored stored);

  // Decodes chunks `first` to `end` of a slab. They fill their parts of the slab's `wanted` rows
  // in `out`, and of the whole slab in `kept` unless that is empty. `wanted` is sorted by row, and
  // may hold rows of other slabs.
  bool ReadSlab(int64_t slab, int64_t first, int64_t end, Span<const WantedRow> wanted,
                Span<uint8_t> out, Span<uint8_t> kept);

  // Decodes a chunk, into `kept` unless that is empty, and fills its part of `box`.
  bool ReadChunk(int64_t number, const Box& box, Span<uint8_t> kept);

  // Fills a decoded chunk's part of `box`.
  void Place(int64_t number, Bytes chunk, const Box& box) const;

 private:
  const Entry* Find(int64_t number) const;
  void PlaceRows(int64_t number, Bytes chunk, Span<const WantedRow> wanted, Span<uint8_t> out);

  const Grid& grid_;
  const Span<const Entry> entries_;
  ChunkDecoder decoder_;
  const bool has_whole_rows_;
  // Some whole rows. Each use sets where they are, and how many.
  Box rows_;
};

}  // namespace feedline::chunks
