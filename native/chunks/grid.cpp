#include "chunks/grid.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "strided/copy.h"

namespace feedline::chunks {
namespace {

// Sums of a few such numbers do not overflow.
constexpr int64_t kLargest = int64_t{1} << 60;
constexpr size_t kMostFilters = 32;

void Require(bool condition) {
  if (!condition) throw std::invalid_argument("this does not fit the grid of chunks");
}

int64_t Times(int64_t a, int64_t b) {
  int64_t product;
  Require(!__builtin_mul_overflow(a, b, &product) && product <= kLargest);
  return product;
}

// Copies the wanted rows from whole rows, of which the first is `first`.
void CopyRows(const uint8_t* rows, int64_t first, int64_t size, Span<const WantedRow> wanted,
              Span<uint8_t> out) {
  for (const auto& [row, place] : wanted) {
    uint8_t* const target = &out[place * size];
    if (target != rows) std::memcpy(target, rows + (row - first) * size, size);
  }
}

}  // namespace

Grid::Grid(Shape shape_, Shape steps_, Encoding encoding_)
    : shape(std::move(shape_)), steps(std::move(steps_)), encoding(std::move(encoding_)) {
  const size_t item = encoding.item_size;
  Require(!shape.empty() && shape.size() == steps.size() && item > 0 && item <= kLargest);
  Require(encoding.filters.size() <= kMostFilters);
  for (int filter : encoding.filters) Require(kDeflate <= filter && filter <= kFletcher32);
  for (auto [offset, width] : encoding.swaps) Require(offset < item && width <= item - offset);
  chunk_bytes = row_bytes = item;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Require(0 < shape[axis] && shape[axis] <= kLargest && steps[axis] > 0);
    counts.push_back((shape[axis] - 1) / steps[axis] + 1);
    chunk_bytes = Times(chunk_bytes, steps[axis]);
    if (axis == 0) continue;
    row_bytes = Times(row_bytes, shape[axis]);
    per_slab = Times(per_slab, counts[axis]);
  }
  total = Times(per_slab, counts[0]);
}

GridReader::GridReader(const Grid& grid, Span<const Entry> entries, Stored stored)
    : grid_(grid),
      entries_(entries),
      decoder_(grid.encoding, grid.chunk_bytes, stored),
      has_whole_rows_(std::equal(grid.shape.begin() + 1, grid.shape.end(), grid.steps.begin() + 1)),
      rows_{nullptr, Shape(grid.shape.size()), grid.shape, Shape(grid.shape.size())} {
  rows_.steps.back() = grid.encoding.item_size;
  for (size_t axis = grid.shape.size() - 1; axis > 0; --axis) {
    rows_.steps[axis - 1] = rows_.steps[axis] * grid.shape[axis];
  }
}

bool GridReader::ReadSlab(int64_t slab, int64_t first, int64_t end, Span<const WantedRow> wanted,
                          Span<uint8_t> out, Span<uint8_t> kept) {
  Require(0 <= slab && slab < grid_.counts[0]);
  Require(0 <= first && first < end && end <= grid_.per_slab);
  const int64_t size = grid_.row_bytes, top = slab * grid_.steps[0];
  const int64_t rows = std::min(grid_.steps[0], grid_.shape[0] - top);
  Require(kept.empty() || static_cast<int64_t>(kept.size()) == Times(rows, size));
  const WantedRow* begin = std::partition_point(wanted.begin(), wanted.end(),
                                                [&](WantedRow one) { return one.row < top; });
  const WantedRow* stop = begin;
  for (; stop != wanted.end() && stop->row < top + rows; ++stop) {
    Require(stop->row >= top && static_cast<uint64_t>(stop->place) < out.size() / size);
  }
  wanted = {begin, static_cast<size_t>(stop - begin)};
  const int64_t base = slab * grid_.per_slab;
  for (int64_t n = first; n < end; ++n) {
    if (!Find(base + n)) return false;
  }

  if (has_whole_rows_) {
    // The chunk is decoded where it will stay, if it fits there.
    Span<uint8_t> home = rows == grid_.steps[0] ? kept : Span<uint8_t>();
    if (kept.empty() && grid_.steps[0] == 1 && !wanted.empty()) {
      home = out.subspan(wanted[0].place * size, size);
    }
    const std::optional<Bytes> chunk = decoder_.Decode(*Find(base), home);
    if (!chunk) return false;
    if (!kept.empty() && home.empty()) std::memcpy(kept.data(), chunk->data(), kept.size());
    CopyRows(chunk->data(), top, size, wanted, out);
    return true;
  }
  // A row is one copy from a finished slab, but many short ones from its chunks.
  const bool finishes_slab = !kept.empty() && end - first == grid_.per_slab;
  for (int64_t number = base + first; number < base + end; ++number) {
    const std::optional<Bytes> chunk = decoder_.Decode(*Find(number), {});
    if (!chunk) return false;
    if (!kept.empty()) {
      rows_.data = kept.data(), rows_.start[0] = top, rows_.sizes[0] = rows;
      Place(number, *chunk, rows_);
    }
    if (!finishes_slab) PlaceRows(number, *chunk, wanted, out);
  }
  if (finishes_slab) CopyRows(kept.data(), top, size, wanted, out);
  return true;
}

bool GridReader::ReadChunk(int64_t number, const Box& box, Span<uint8_t> kept) {
  Require(kept.empty() || static_cast<int64_t>(kept.size()) == grid_.chunk_bytes);
  const Entry* const entry = Find(number);
  const std::optional<Bytes> chunk = entry ? decoder_.Decode(*entry, kept) : std::nullopt;
  if (chunk) Place(number, *chunk, box);
  return chunk.has_value();
}

void GridReader::Place(int64_t number, Bytes chunk, const Box& box) const {
  const size_t count = grid_.shape.size();
  Require(0 <= number && number < grid_.total);
  Require(static_cast<int64_t>(chunk.size()) == grid_.chunk_bytes);
  Require(box.start.size() == count && box.sizes.size() == count && box.steps.size() == count);
  std::vector<strided::Axis> axes(count);
  int64_t from = 0, to = 0, step = grid_.encoding.item_size;
  for (size_t n = count; n-- > 0; number /= grid_.counts[n], step *= grid_.steps[n]) {
    const int64_t start = box.start[n], corner = number % grid_.counts[n] * grid_.steps[n];
    Require(0 <= start && start <= grid_.shape[n] && box.sizes[n] <= grid_.shape[n] - start);
    const int64_t low = std::max(start, corner);
    const int64_t high = std::min(start + box.sizes[n], corner + grid_.steps[n]);
    if (low >= high) return;
    from += (low - corner) * step;
    to += (low - start) * box.steps[n];
    axes[n] = {high - low, step, box.steps[n]};
  }
  strided::Copy(chunk.data() + from, box.data + to, std::move(axes), grid_.encoding.item_size);
}

const Entry* GridReader::Find(int64_t number) const {
  const Entry* found = std::partition_point(
      entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.number < number; });
  return found != entries_.end() && found->number == number ? found : nullptr;
}

void GridReader::PlaceRows(int64_t number, Bytes chunk, Span<const WantedRow> wanted,
                           Span<uint8_t> out) {
  // Rows that are neighbours in both the array and the output move as one box.
  for (size_t first = 0, end; first < wanted.size(); first = end) {
    for (end = first + 1; end < wanted.size(); ++end) {
      const WantedRow last = wanted[end - 1];
      if (wanted[end].row != last.row + 1 || wanted[end].place != last.place + 1) break;
    }
    rows_.data = &out[wanted[first].place * grid_.row_bytes];
    rows_.start[0] = wanted[first].row, rows_.sizes[0] = end - first;
    Place(number, chunk, rows_);
  }
}

}  // namespace feedline::chunks
