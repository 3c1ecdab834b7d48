// Moving parts of buffers. Each function throws std::out_of_range rather than pass a buffer's end.
#pragma once

#include <cstdint>
#include <vector>

#include "common/span.h"

namespace feedline::records {

bool AnySet(Bytes flags);

// The sum of the parts' sizes.
int64_t TotalSize(Span<const int64_t> starts, Span<const int64_t> ends);

// Lays parts of `buffer` end to end in `out`, and changes their starts and ends to suit.
void Pack(Bytes buffer, Span<int64_t> starts, Span<int64_t> ends, Span<uint8_t> out);

// Fills `out` with the parts, end to end.
void Join(const std::vector<Bytes>& parts, Span<uint8_t> out);

// Records side by side: record i is data[bounds[i]] up to data[bounds[i + 1]].
struct Block {
  Bytes data;
  Span<const int64_t> bounds;
  int64_t first;  // the index of record 0
};

// One entry for each row. A start and an end leave out `head` and `tail` bytes of the record.
struct Interleaved {
  Span<uint8_t> buffer;
  Span<int64_t> starts, ends, indices;
  int64_t head = 0, tail = 0;
};

// The blocks hold `lanes` equally long runs of records, one after another. Copies them into the
// buffer, and gives the rows to the runs in turn.
void Interleave(const std::vector<Block>& blocks, size_t lanes, const Interleaved& out);

}  // namespace feedline::records
