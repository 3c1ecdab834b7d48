// Stateless hashing and permutation. Stored checkpoints depend on these exact values.
#pragma once

#include <cstdint>

namespace feedline::order {

// A well-mixed key from a key and one more number.
uint64_t Fold(uint64_t key, uint64_t value);

// Where `position` goes in the permutation of [0, size) that `key` picks. Needs position < size.
uint64_t Permute(uint64_t position, uint64_t size, uint64_t key);

}  // namespace feedline::order
