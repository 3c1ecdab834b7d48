// Normal draws that depend only on a seed and a place, with the same bits on every processor.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::augment {

// `Draw` may write this many values past the end of its output.
constexpr size_t kNoiseSlack = 16;

// A line of independent draws from the standard normal distribution. None is beyond 6.4.
class Noise {
 public:
  Noise(uint64_t seed, uint64_t line);

  // The draws at the places `first`, `first + step` and so on.
  void Draw(uint32_t first, uint32_t step, size_t count, float* out) const;

 private:
  uint64_t key_;
};

}  // namespace feedline::augment
