// NumPy's arrays as the bindings of shards take them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "common/span.h"

namespace feedline {

template <typename T>
using Array = nanobind::ndarray<T, nanobind::c_contig, nanobind::device::cpu>;
using Ints = Array<const int64_t>;
using Buffer = Array<const uint8_t>;

// About how long it takes to copy a byte.
constexpr double kCopySeconds = 1e-10;

template <typename T>
Span<T> View(const Array<T>& array) {
  return {array.data(), array.size()};
}

inline Bytes View(const nanobind::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

inline void Require(bool condition) {
  if (!condition) throw nanobind::value_error("an array has the wrong size");
}

}  // namespace feedline
