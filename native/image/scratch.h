// Working memory that serves one image after another.
#pragma once

#include <cstdint>
#include <vector>

namespace feedline::image {

template <typename Value>
class Scratch {
 public:
  // At least `size` values, from the start of a cache line. They hold whatever they held before.
  Value* Reserve(size_t size) {
    constexpr size_t kLine = 64;
    const size_t needed = size + kLine / sizeof(Value);
    if (values_.size() < needed) values_ = std::vector<Value>(needed);
    return values_.data() + -reinterpret_cast<uintptr_t>(values_.data()) % kLine / sizeof(Value);
  }

  size_t bytes() const { return values_.size() * sizeof(Value); }

 private:
  std::vector<Value> values_;
};

// A thread lets go of more than this after the image that needed it.
constexpr size_t kMostKeptBytes = 4 << 20;

}  // namespace feedline::image
