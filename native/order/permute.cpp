#include "order/permute.h"

#include <algorithm>

namespace feedline::order {
namespace {

constexpr int kRoundPairs = 4;
// A Feistel network on fewer bits favours some permutations.
constexpr int kMinBits = 8;
constexpr size_t kAtOnce = 4;

// Sends `N` positions once through the network. Each round waits for the last, so the processor
// is only kept busy by several positions at a time.
template <size_t N>
void Scramble(Place* places) {
  int low_bits[N];
  uint64_t low[N], high[N], low_mask[N], high_mask[N], round_key[N];
  for (size_t i = 0; i < N; ++i) {
    const int bits = std::max(kMinBits, 64 - __builtin_clzll((places[i].size - 1) | 1));
    low_bits[i] = bits / 2;
    low_mask[i] = (uint64_t{1} << low_bits[i]) - 1;
    high_mask[i] = (uint64_t{1} << (bits - low_bits[i])) - 1;
    low[i] = places[i].position & low_mask[i];
    high[i] = places[i].position >> low_bits[i];
    round_key[i] = places[i].key;
  }
  for (int pair = 0; pair < kRoundPairs; ++pair) {
    for (size_t i = 0; i < N; ++i) {
      high[i] ^= Mix(low[i] ^ (round_key[i] += kGolden)) & high_mask[i];
    }
    for (size_t i = 0; i < N; ++i) {
      low[i] ^= Mix(high[i] ^ (round_key[i] += kGolden)) & low_mask[i];
    }
  }
  for (size_t i = 0; i < N; ++i) places[i].position = high[i] << low_bits[i] | low[i];
}

}  // namespace

void Permute(Place* places, size_t count) {
  size_t done = 0;
  for (; done + kAtOnce <= count; done += kAtOnce) Scramble<kAtOnce>(places + done);
  for (; done < count; ++done) Scramble<1>(places + done);
  // The network permutes a power of two; walking its cycle leads back into [0, size).
  for (Place* place = places; place != places + count; ++place) {
    if (place->size < 2) place->position = 0;
    while (place->position >= place->size) Scramble<1>(place);
  }
}

}  // namespace feedline::order
