// The arithmetic on levels that the colour steps share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "augment/picture.h"

namespace feedline::augment {

// The "deep" types are uint16_t and float. They have plain loops that compute in doubles.
template <typename Value>
constexpr double kWhite = std::is_integral_v<Value> ? std::numeric_limits<Value>::max() : 1;

// Calls `body` with a value of the picture's deep type.
template <typename Body>
void WithDeepType(const Picture& picture, Body body) {
  if (picture.sample == Sample::kUint16) return body(uint16_t{});
  body(float{});
}

// Calls `body` with references to the red, green and blue of each pixel.
template <typename Value, typename Body>
void ForEachPixel(const Picture& picture, Body body) {
  Value *red = picture.plane<Value>(0), *green = picture.plane<Value>(1);
  Value* blue = picture.plane<Value>(2);
  for (int64_t i = 0, count = picture.pixels(); i < count; ++i) body(red[i], green[i], blue[i]);
}

// The nearest value of the type. For an integer type, `level` must be within its range.
template <typename Value>
Value Nearest(double level) {
  return static_cast<Value>(std::is_integral_v<Value> ? level + 0.5 : level);
}

template <typename Value>
Value Clipped(double level) {
  return Nearest<Value>(std::min(std::max(level, 0.0), kWhite<Value>));
}

template <typename Value>
Value BlendDeep(double base, double level, double factor) {
  return Clipped<Value>(base + factor * (level - base));
}

inline double LumaDeep(double red, double green, double blue) {
  return green + 0.299 * (red - green) + 0.114 * (blue - green);
}

// Pillow's weights for the luma of 8-bit pixels. They add up to 65,536.
constexpr int kRedWeight = 19595, kGreenWeight = 38470, kBlueWeight = 7471;

inline uint8_t Luma(int red, int green, int blue) {
  return (kRedWeight * red + kGreenWeight * green + kBlueWeight * blue + 32768) >> 16;
}

// The factor for `Blend`. A larger one gives the same levels, but could overflow an integer.
inline float BlendFactor(double factor) {
  return static_cast<float>(std::clamp(factor, -256.0, 256.0));
}

// Pillow blends in single precision, and rounds down.
inline uint8_t Blend(int base, int level, float factor) {
  const float blended = static_cast<float>(base) + factor * static_cast<float>(level - base);
  return std::clamp(static_cast<int>(blended), 0, 255);
}

}  // namespace feedline::augment
