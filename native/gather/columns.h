// Picking rows from columns that come in several parts.
//
// Everything here throws std::out_of_range rather than pass the end of a buffer.
#pragma once

#include <cstdint>
#include <vector>

#include "common/span.h"

namespace feedline::gather {

// Some rows of a column. Row i is the units from starts[i] up to ends[i], or else unit i.
template <typename Byte, typename Place>
struct Values {
  Span<Byte> data;
  Span<Place> starts, ends;  // empty unless the column is ragged
};
using Part = Values<const uint8_t, const int64_t>;
using Output = Values<uint8_t, int64_t>;

struct Column {
  uint64_t unit;  // in bytes
  bool ragged;
  std::vector<Part> parts;
};

// Rows are counted through all the parts. Threads may share a table.
class Table {
 public:
  // Part i of each column has counts[i] rows.
  Table(const std::vector<int64_t>& counts, std::vector<Column> columns);

  // The bytes of all rows.
  uint64_t Size() const;
  // For each column, how many units these rows have.
  std::vector<uint64_t> Measure(Span<const int64_t> rows) const;
  // Lays these rows end to end, in one output for each column.
  void Copy(Span<const int64_t> rows, const std::vector<Output>& outputs) const;

 private:
  struct Place {
    uint32_t part, row;
  };

  std::vector<Place> Locate(Span<const int64_t> rows) const;
  static void CopyDense(const Column& column, const std::vector<Place>& places, const Output& out);
  static void CopyRagged(const Column& column, const std::vector<Place>& places, const Output& out);

  std::vector<uint64_t> bounds_{0};
  const std::vector<Column> columns_;
};

}  // namespace feedline::gather
