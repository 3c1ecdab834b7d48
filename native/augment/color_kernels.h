// The vector code for the colour steps on 8-bit planes of red, green and blue.
#pragma once

#include <array>
#include <cstdint>

#include "image/dispatch.h"

namespace feedline::augment {

// Pillow rounds the hue down to 255ths of a turn. Where the true hue is exactly such a number, its
// single precision falls just short of some of them, and so gives the one before. This has a bit
// for each that it falls short of.
constexpr std::array<uint8_t, 32> FindShortfalls() {
  std::array<uint8_t, 32> bits{};
  for (int hue = 0; hue < 255; ++hue) {
    // It measures from the nearest of yellow, cyan and magenta, where magenta may count as -1.
    const int from = 1 + 2 * (hue / 85), distance = 2 * hue - 85 * from;
    const float sixths =
        static_cast<float>(2 * hue > 5 * 85 ? -1 : from) + static_cast<float>(distance) / 85.0f;
    const float turns = static_cast<float>(sixths / 6.0 + (sixths < 0));
    if (turns * 255.0 < hue) bits[hue / 8] |= 1 << hue % 8;
  }
  return bits;
}
inline constexpr std::array<uint8_t, 32> kShortfalls = FindShortfalls();

struct ColorKernels {
  void (*saturate)(float factor, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count);
  void (*make_gray)(uint8_t* r, uint8_t* g, uint8_t* b, int64_t count);
  int64_t (*sum_luma)(const uint8_t* r, const uint8_t* g, const uint8_t* b, int64_t count);
  void (*shift_hue)(uint8_t shift, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count);
};

namespace avx2 {
extern const ColorKernels kColorKernels;
}
namespace avx512 {
extern const ColorKernels kColorKernels;
}

// Null if the processor has no vectors for them.
inline const ColorKernels* FindColorKernels() {
#if defined(__x86_64__)
  if (image::HasAvx512()) return &avx512::kColorKernels;
  if (image::HasVectors()) return &avx2::kColorKernels;
#endif
  return nullptr;
}

}  // namespace feedline::augment
