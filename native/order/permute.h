// Stateless hashing and permutation. Stored checkpoints depend on these exact values.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::order {

// A well-mixed key from a key and one more number.
uint64_t Fold(uint64_t key, uint64_t value);

// A position in the permutation of [0, size) that `key` picks. Needs position < size.
struct Place {
  uint64_t position, size, key;
};

// Replaces each position by where its permutation sends it.
void Permute(Place* places, size_t count);

}  // namespace feedline::order
