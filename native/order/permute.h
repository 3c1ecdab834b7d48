// Stateless hashing and permutation. Stored checkpoints depend on these exact values.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::order {

inline constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;

// SplitMix64's finaliser.
inline uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// A well-mixed key from a key and one more number.
inline uint64_t Fold(uint64_t key, uint64_t value) {
  return Mix(Mix(key + kGolden) + value * kGolden);
}

// The `draw`-th number in [0, 1) of a key.
inline double Uniform(uint64_t key, uint64_t draw) { return (Fold(key, draw) >> 11) * 0x1p-53; }

// A position in the permutation of [0, size) that `key` picks. Needs position < size.
struct Place {
  uint64_t position, size, key;
};

// Replaces each position by where its permutation sends it.
void Permute(Place* places, size_t count);

}  // namespace feedline::order
