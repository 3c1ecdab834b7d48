// What the fuzz targets and the drivers of threads share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "common/span.h"

#define REQUIRE(condition)                                                         \
  do {                                                                             \
    if (!(condition)) {                                                            \
      std::fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
      std::abort();                                                                \
    }                                                                              \
  } while (false)

namespace feedline {

using Buffer = std::vector<uint8_t>;

template <typename T>
Span<T> Writable(std::vector<T>& values) {
  return {values.data(), values.size()};
}

template <typename T>
Span<const T> Readable(const std::vector<T>& values) {
  return {values.data(), values.size()};
}

}  // namespace feedline
