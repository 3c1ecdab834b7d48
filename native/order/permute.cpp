#include "order/permute.h"

#include <algorithm>

namespace feedline::order {
namespace {

constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;
constexpr int kRoundPairs = 4;
// A Feistel network on fewer bits favours some permutations.
constexpr int kMinBits = 8;

// SplitMix64's finaliser.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

uint64_t Fold(uint64_t key, uint64_t value) { return Mix(Mix(key + kGolden) + value * kGolden); }

uint64_t Permute(uint64_t position, uint64_t size, uint64_t key) {
  if (size < 2) return 0;
  const int bits = std::max(kMinBits, 64 - __builtin_clzll(size - 1));
  const int low_bits = bits / 2;
  const uint64_t low_mask = (uint64_t{1} << low_bits) - 1;
  const uint64_t high_mask = (uint64_t{1} << (bits - low_bits)) - 1;
  // The network permutes a power of two; walking its cycle leads back into [0, size).
  do {
    uint64_t low = position & low_mask, high = position >> low_bits, round_key = key;
    for (int pair = 0; pair < kRoundPairs; ++pair) {
      high ^= Mix(low ^ (round_key += kGolden)) & high_mask;
      low ^= Mix(high ^ (round_key += kGolden)) & low_mask;
    }
    position = high << low_bits | low;
  } while (position >= size);
  return position;
}

}  // namespace feedline::order
