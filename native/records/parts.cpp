#include "records/parts.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::records {
namespace {

void RequireInside(bool inside) {
  if (!inside) throw std::out_of_range("a part lies outside its buffer");
}

}  // namespace

bool AnySet(Bytes flags) {
  uint8_t all = 0;
  for (const uint8_t flag : flags) all |= flag;
  return all != 0;
}

int64_t TotalSize(Span<const int64_t> starts, Span<const int64_t> ends) {
  RequireInside(starts.size() == ends.size());
  uint64_t total = 0;
  for (size_t i = 0; i < starts.size(); ++i) total += static_cast<uint64_t>(ends[i]) - starts[i];
  return total;
}

void Pack(Bytes buffer, Span<int64_t> starts, Span<int64_t> ends, Span<uint8_t> out) {
  constexpr size_t kAhead = 24;
  RequireInside(starts.size() == ends.size());
  for (size_t i = 0, used = 0; i < starts.size(); ++i) {
    if (i + kAhead < starts.size() && static_cast<uint64_t>(starts[i + kAhead]) < buffer.size()) {
      __builtin_prefetch(&buffer[starts[i + kAhead]]);
    }
    const uint64_t start = starts[i], end = ends[i];
    RequireInside(start <= end && end <= buffer.size() && end - start <= out.size() - used);
    std::copy(buffer.data() + start, buffer.data() + end, out.data() + used);
    starts[i] = used;
    ends[i] = used += end - start;
  }
}

void Join(const std::vector<Bytes>& parts, Span<uint8_t> out) {
  size_t used = 0;
  for (const Bytes part : parts) {
    RequireInside(part.size() <= out.size() - used);
    std::copy(part.begin(), part.end(), out.data() + used);
    used += part.size();
  }
  RequireInside(used == out.size());
}

void Interleave(const std::vector<Block>& blocks, size_t lanes, const Interleaved& out) {
  const size_t rows = out.starts.size();
  RequireInside(lanes != 0 && rows % lanes == 0 && out.ends.size() == rows &&
                out.indices.size() == rows);
  size_t lane = 0, row = 0, used = 0, done = 0;
  for (const Block& block : blocks) {
    RequireInside(!block.bounds.empty() && block.bounds.size() - 1 <= rows - done);
    const size_t count = block.bounds.size() - 1;
    const uint64_t first = block.bounds[0], last = block.bounds[count];
    RequireInside(first <= last && last <= block.data.size() &&
                  last - first <= out.buffer.size() - used);
    std::copy(block.data.data() + first, block.data.data() + last, out.buffer.data() + used);
    const uint64_t shift = used - first;
    for (size_t i = 0; i < count; ++i) {
      out.starts[row] = block.bounds[i] + shift + out.head;
      out.ends[row] = block.bounds[i + 1] + shift - out.tail;
      out.indices[row] = block.first + i;
      if ((row += lanes) >= rows) row = ++lane;
    }
    used += last - first;
    done += count;
  }
  RequireInside(done == rows);
}

}  // namespace feedline::records
