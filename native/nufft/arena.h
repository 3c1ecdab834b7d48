#pragma once

#include <stdexcept>

#include "common/span.h"

namespace feedline::nufft {

// Hands out aligned parts of the caller's memory, which is recycled between calls and so costs no
// page faults. Without memory it only measures.
class Arena {
 public:
  Arena() = default;
  explicit Arena(Span<uint8_t> memory)
      : memory_(memory), used_(-reinterpret_cast<uintptr_t>(memory.data()) % kAlignment) {
    if (memory.empty()) throw std::invalid_argument("the workspace is empty");
  }

  template <typename T>
  T* Take(size_t count) {
    const size_t start = used_;
    used_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    if (memory_.empty()) return nullptr;
    if (used_ > memory_.size()) throw std::invalid_argument("the workspace is too small");
    return reinterpret_cast<T*>(memory_.data() + start);
  }

  size_t needed() const { return used_ + kAlignment; }

 private:
  static constexpr size_t kAlignment = 64;

  Span<uint8_t> memory_;
  size_t used_ = 0;
};

}  // namespace feedline::nufft
