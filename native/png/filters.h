// Undoes the filters that a PNG's rows are stored with.
#pragma once

#include "common/span.h"

namespace feedline::png {

// The memory in which one image is unfiltered. The filtered rows begin a little after the place of
// the plain ones, and each moves forward as it is undone, so that one buffer holds both.
class FilteredRows {
 public:
  // A filter looks back by `pixel_bytes`, from 1 to 8, of which `row_bytes` is a multiple.
  FilteredRows(size_t height, size_t row_bytes, size_t pixel_bytes)
      : height_(height), row_bytes_(row_bytes), pixel_bytes_(pixel_bytes) {}

  // The size of the `memory` that the other functions take.
  size_t bytes() const { return row_bytes_ + kGap + filtered_bytes() + kGap; }
  // Where the filtered rows must be put. Each begins with the number of its filter.
  Span<uint8_t> Input(Span<uint8_t> memory) const {
    return memory.subspan(row_bytes_ + kGap, filtered_bytes());
  }
  // Returns the plain rows, back to back; or null if one names a filter that does not exist.
  const uint8_t* Unfilter(Span<uint8_t> memory) const;

 private:
  static constexpr size_t kGap = 32;  // Vectors read and write past the end of a row.

  size_t filtered_bytes() const { return height_ * (row_bytes_ + 1); }

  size_t height_, row_bytes_, pixel_bytes_;
};

}  // namespace feedline::png
