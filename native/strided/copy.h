// Copying between two views of one shape, whose axes may be reversed or in another order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::strided {

// One axis of both views. The steps are in bytes.
struct Axis {
  ptrdiff_t size;
  ptrdiff_t source_step;
  ptrdiff_t target_step;
};

// The pointers are those of the first items. The views must not overlap.
void Copy(const uint8_t* source, uint8_t* target, std::vector<Axis> axes, size_t item_size);

}  // namespace feedline::strided
