#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

// Fetches `size` bytes into the cache, from `distance` past `start`. They need not exist.
inline void Prefetch(const uint8_t* start, size_t distance, size_t size) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(start) + distance;
  for (uintptr_t line = first / 64 * 64; line < first + size; line += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
  }
}

}  // namespace feedline::image
