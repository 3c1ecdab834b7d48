// Mixes two images into each other, in one pass over both.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::mix {

enum class Sample { kUint8, kUint16, kFloat16, kFloat32, kFloat64 };

size_t SizeOf(Sample sample);

// Two different images of `size` bytes, aligned for their samples, and where their results go.
// Either both results replace their own images, or nothing overlaps.
struct Pair {
  const uint8_t *first, *second;
  uint8_t *first_out, *second_out;
  size_t size;
};

// The same rectangle in each plane of an image. Everything across is in bytes.
struct Box {
  size_t height, width;  // of a plane
  size_t top, bottom, left, right;
};

// Each image keeps `share` of itself, from 0 to 1, and takes the rest from the other.
// Integers are rounded to the nearest, with ties to even.
void Blend(const Pair& pair, Sample sample, double share);

// The images exchange the box. They must be made of whole planes.
void Exchange(const Pair& pair, const Box& box);

}  // namespace feedline::mix
