// Byte strings that lie back to back, such as the names of a folder's files.
#pragma once

#include <string_view>

#include "common/span.h"

namespace feedline::files {

// String i is the bytes from `bounds[i]` to `bounds[i + 1]`.
struct Strings {
  Bytes joined;
  Span<const int64_t> bounds;

  // Throws std::out_of_range if there is no such string.
  std::string_view At(int64_t index) const;
};

// Says where these strings would lie back to back, and returns their size in all.
size_t Measure(const Strings& strings, Span<const int64_t> indices, Span<int64_t> starts,
               Span<int64_t> ends);

// Copies these strings back to back. Throws std::out_of_range if they do not fit.
void Pack(const Strings& strings, Span<const int64_t> indices, Span<uint8_t> out);

}  // namespace feedline::files
