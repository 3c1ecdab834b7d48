#include "gather/columns.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace feedline::gather {
namespace {

constexpr size_t kAhead = 4;                 // rows that are fetched before they are copied
constexpr uint64_t kFetchedBytes = 1 << 10;  // The processor sees the rest of a row coming.

void RequireInside(bool inside) {
  if (!inside) throw std::out_of_range("a row lies outside its column");
}

void Prefetch(const uint8_t* data, uint64_t size) {
  for (uint64_t at = 0; at < std::min(size, kFetchedBytes); at += 64) __builtin_prefetch(data + at);
}

}  // namespace

Table::Table(const std::vector<int64_t>& counts, std::vector<Column> columns)
    : columns_(std::move(columns)) {
  RequireInside(counts.size() <= UINT32_MAX);
  for (const uint64_t count : counts) {
    RequireInside(count <= UINT32_MAX);
    bounds_.push_back(bounds_.back() + count);
  }
  for (const Column& column : columns_) {
    RequireInside(column.unit != 0 && column.parts.size() == counts.size());
    for (size_t i = 0; i < counts.size(); ++i) {
      const Part& part = column.parts[i];
      const uint64_t count = counts[i];
      RequireInside(column.ragged ? part.starts.size() == count && part.ends.size() == count
                                  : part.data.size() / column.unit == count);
    }
  }
}

std::vector<Table::Place> Table::Locate(Span<const int64_t> rows) const {
  std::vector<Place> places(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const uint64_t row = rows[i];
    RequireInside(row < bounds_.back());
    size_t part = 0;
    for (size_t left = bounds_.size() - 1; left > 1; left -= left / 2) {
      // A mask, since a branch on shuffled rows is mispredicted half of the time.
      part += left / 2 & -static_cast<size_t>(bounds_[part + left / 2] <= row);
    }
    places[i] = {static_cast<uint32_t>(part), static_cast<uint32_t>(row - bounds_[part])};
  }
  return places;
}

uint64_t Table::Size() const {
  uint64_t size = 0;
  for (const Column& column : columns_) {
    uint64_t units = column.ragged ? 0 : bounds_.back();
    for (const Part& part : column.parts) {
      for (size_t i = 0; i < part.starts.size(); ++i) {
        units += static_cast<uint64_t>(part.ends[i]) - part.starts[i];
      }
    }
    size += units * column.unit;
  }
  return size;
}

std::vector<uint64_t> Table::Measure(Span<const int64_t> rows) const {
  const std::vector<Place> places = Locate(rows);
  std::vector<uint64_t> totals;
  for (const Column& column : columns_) {
    uint64_t total = column.ragged ? 0 : places.size();
    for (size_t i = 0; column.ragged && i < places.size(); ++i) {
      const Part& part = column.parts[places[i].part];
      total += static_cast<uint64_t>(part.ends[places[i].row]) - part.starts[places[i].row];
    }
    totals.push_back(total);
  }
  return totals;
}

void Table::Copy(Span<const int64_t> rows, const std::vector<Output>& outputs) const {
  RequireInside(outputs.size() == columns_.size());
  const std::vector<Place> places = Locate(rows);
  for (size_t i = 0; i < columns_.size(); ++i) {
    (columns_[i].ragged ? CopyRagged : CopyDense)(columns_[i], places, outputs[i]);
  }
}

void Table::CopyDense(const Column& column, const std::vector<Place>& places, const Output& out) {
  RequireInside(places.size() <= out.data.size() / column.unit);
  const auto copy = [&](auto unit) {
    const auto from = [&](Place at) { return column.parts[at.part].data.data() + at.row * unit; };
    for (size_t i = 0; i < places.size(); ++i) {
      if (unit > 64 && i + kAhead < places.size()) Prefetch(from(places[i + kAhead]), unit);
      std::memcpy(&out.data[i * unit], from(places[i]), unit);
    }
  };
  // With a constant size, a number is copied by one instruction.
  if (column.unit == 8) return copy(std::integral_constant<uint64_t, 8>());
  if (column.unit == 4) return copy(std::integral_constant<uint64_t, 4>());
  copy(column.unit);
}

void Table::CopyRagged(const Column& column, const std::vector<Place>& places, const Output& out) {
  RequireInside(out.starts.size() == places.size() && out.ends.size() == places.size());
  const uint64_t unit = column.unit;
  std::vector<Bytes> values(places.size());
  for (size_t i = 0, used = 0; i < places.size(); ++i) {
    const Part& part = column.parts[places[i].part];
    const uint64_t start = part.starts[places[i].row], end = part.ends[places[i].row];
    uint64_t last = 0;
    RequireInside(start <= end && !__builtin_mul_overflow(end, unit, &last) &&
                  last <= part.data.size());
    values[i] = part.data.subspan(start * unit, last - start * unit);
    out.starts[i] = used;
    out.ends[i] = used += end - start;
  }
  for (size_t i = 0, used = 0; i < values.size(); used += values[i++].size()) {
    if (i + kAhead < values.size()) Prefetch(values[i + kAhead].data(), values[i + kAhead].size());
    RequireInside(values[i].size() <= out.data.size() - used);
    std::copy(values[i].begin(), values[i].end(), out.data.data() + used);
  }
}

}  // namespace feedline::gather
