#include "augment/noise.h"

#include <algorithm>
#include <cstring>

#include "image/dispatch.h"

namespace feedline::augment {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
constexpr uint32_t kSign = 0x80000000;
constexpr size_t kBlock = 256;

// The last step of SplitMix64.
uint64_t Mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

template <typename To, typename From>
FEEDLINE_INLINE inline To BitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Two rounds of shifting and multiplying, with the constants of Wellons' hash prospector. The key
// goes between them, so that two lines are never shifted copies of each other.
FEEDLINE_INLINE inline uint32_t Hash(uint32_t bits, uint32_t key) {
  bits = (bits ^ bits >> 16) * 0x21f0aaad + key;
  bits = (bits ^ bits >> 15) * 0x735a2d97;
  return bits ^ bits >> 15;
}

// These two invert the normal distribution function, within 0.0001. They are plain arithmetic,
// because that vectorises, and because the last bit of a library's logarithm varies between
// systems.

// -log2 of a probability from 2^-32 to 1, which the lower 31 bits give.
FEEDLINE_INLINE inline float MinusLog(uint32_t bits) {
  const float scaled = static_cast<float>(static_cast<int32_t>(bits & ~kSign)) + 0.5f;
  const uint32_t pattern = BitCast<uint32_t>(scaled);
  const float exponent = static_cast<float>(127 + 31 - static_cast<int32_t>(pattern >> 23));
  const float t = BitCast<float>((pattern & 0x7fffff) | 0x3f800000) - 1, t2 = t * t;
  // The polynomial is a minimax fit of log2(1 + t).
  const float low = 1.44255316f - 0.718281746f * t, middle = 0.458270013f - 0.279536486f * t;
  const float high = 0.123449951f - 0.0264569148f * t;
  return exponent - t * (low + t2 * (middle + t2 * high));
}

// The magnitude that a draw exceeds with the probability 2^-x: a minimax fit for x up to 32.
FEEDLINE_INLINE inline float Magnitude(float x) {
  const float x2 = x * x;
  const float above = 0.867605567f + 0.411273271f * x + x2 * (0.0260990914f + 1.21540776e-4f * x);
  const float below = 1 + 0.81335187f * x + x2 * (0.119092867f + 0.00234653777f * x);
  return x * above / below;
}

}  // namespace

Noise::Noise(uint64_t seed, uint64_t line) : key_(Mix(Mix(seed) + (line + 1) * kGoldenRatio)) {}

void Noise::Draw(uint32_t first, uint32_t step, size_t count, float* out) const {
  constexpr uint32_t kSpacing = kGoldenRatio >> 32;
  const uint32_t start = static_cast<uint32_t>(key_) + first * kSpacing, key = key_ >> 32;
  // Whole vectors leave no slow loop for the last few values.
  const size_t size = (count + kNoiseSlack - 1) / kNoiseSlack * kNoiseSlack;
  image::WidelyVectorized([=]() FEEDLINE_INLINE {
    uint32_t counter = start, bits[kBlock];
    for (size_t done = 0; done < size; done += kBlock) {
      // In short loops the processor overlaps more turns than in one long one.
      const size_t part = std::min(kBlock, size - done);
      float* const values = out + done;
      for (size_t i = 0; i < part; ++i, counter += step * kSpacing) bits[i] = Hash(counter, key);
      for (size_t i = 0; i < part; ++i) values[i] = MinusLog(bits[i]);
      for (size_t i = 0; i < part; ++i) {
        values[i] = BitCast<float>(BitCast<uint32_t>(Magnitude(values[i])) ^ (bits[i] & kSign));
      }
    }
  });
}

}  // namespace feedline::augment
