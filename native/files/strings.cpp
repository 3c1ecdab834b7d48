#include "files/strings.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::files {

std::string_view Strings::At(int64_t index) const {
  if (index < 0 || static_cast<size_t>(index) + 1 >= bounds.size()) {
    throw std::out_of_range("there is no string of this number");
  }
  const int64_t start = bounds[index], end = bounds[index + 1];
  if (start < 0 || end < start || static_cast<size_t>(end) > joined.size()) {
    throw std::out_of_range("a string is outside its buffer");
  }
  return {reinterpret_cast<const char*>(joined.data()) + start, static_cast<size_t>(end - start)};
}

size_t Measure(const Strings& strings, Span<const int64_t> indices, Span<int64_t> starts,
               Span<int64_t> ends) {
  if (starts.size() != indices.size() || ends.size() != indices.size()) {
    throw std::invalid_argument("lengths differ");
  }
  size_t size = 0;
  for (size_t row = 0; row < indices.size(); ++row) {
    starts[row] = size;
    ends[row] = size += strings.At(indices[row]).size();
  }
  return size;
}

void Pack(const Strings& strings, Span<const int64_t> indices, Span<uint8_t> out) {
  size_t used = 0;
  for (const int64_t index : indices) {
    const std::string_view string = strings.At(index);
    if (string.size() > out.size() - used) throw std::out_of_range("the strings do not fit");
    std::copy(string.begin(), string.end(), reinterpret_cast<char*>(out.data()) + used);
    used += string.size();
  }
}

}  // namespace feedline::files
