// Shifting the hue. 8-bit pixels get the result of a trip through Pillow's 8-bit HSV.
//
// The circle of hues has six sectors, from red to yellow, green, cyan, blue and magenta. In each,
// one channel is the highest, one is the lowest, and the third rises or falls between them.
#include <cmath>

#include "augment/color.h"
#include "augment/color_kernels.h"
#include "augment/levels.h"

namespace feedline::augment {
namespace {

// The hue in sixths of a turn, times the chroma, which is the highest level minus the lowest.
template <typename Number>
Number ScaledHue(Number red, Number green, Number blue, Number highest, Number chroma) {
  if (red == highest) return green - blue + (green < blue ? 6 * chroma : 0);
  return green == highest ? 2 * chroma + blue - red : 4 * chroma + red - green;
}

template <typename Value>
void SetPixel(int sector, Value highest, Value middle, Value lowest, Value& red, Value& green,
              Value& blue) {
  const Value around[] = {highest, middle, lowest, lowest, middle, highest};
  red = around[sector % 6];
  green = around[(sector + 4) % 6];
  blue = around[(sector + 2) % 6];
}

void ShiftPixel(uint8_t shift, uint8_t& red, uint8_t& green, uint8_t& blue) {
  const int highest = std::max({red, green, blue}), chroma = highest - std::min({red, green, blue});
  if (chroma == 0) return;
  const int scaled = 85 * ScaledHue<int>(red, green, blue, highest, chroma);
  int hue = scaled / (2 * chroma);
  if (scaled % (2 * chroma) == 0) hue -= kShortfalls[hue / 8] >> hue % 8 & 1;
  hue = (hue + shift) & 255;
  const int sector = 2 * hue / 85, along = 2 * hue % 85;
  const int fall = sector % 2 == 1 ? along : 85 - along;
  const int depth = highest * (255 * chroma / highest);
  SetPixel<uint8_t>(sector, highest, highest - (depth * fall + 255 * 85 / 2) / (255 * 85),
                    highest - (depth + 127) / 255, red, green, blue);
}

template <typename Value>
void ShiftDeepPixel(double sixths, Value& red, Value& green, Value& blue) {
  const Value highest = std::max({red, green, blue}), lowest = std::min({red, green, blue});
  const double chroma = static_cast<double>(highest) - lowest;
  const double hue = ScaledHue<double>(red, green, blue, highest, chroma) / chroma + sixths;
  if (!std::isfinite(hue)) return;  // The pixel is grey, or has a level that is not finite.
  const int sector = static_cast<int>(hue);
  const double fall = sector % 2 == 1 ? hue - sector : 1 - (hue - sector);
  SetPixel(sector, highest, Nearest<Value>(highest - chroma * fall), lowest, red, green, blue);
}

}  // namespace

void ShiftHue(double shift, const Picture& picture) {
  shift = std::fmod(shift, 1.0);
  if (picture.sample != Sample::kUint8) {
    return WithDeepType(picture, [&](auto type) {
      using Value = decltype(type);
      ForEachPixel<Value>(picture, [sixths = 6 * (shift + 1)](Value& r, Value& g, Value& b) {
        ShiftDeepPixel(sixths, r, g, b);
      });
    });
  }
  // As in torchvision, the shift is rounded toward zero, and the sum wraps at 256.
  const auto steps = static_cast<uint8_t>(static_cast<int>(shift * 255));
  if (const ColorKernels* kernels = FindColorKernels()) {
    return kernels->shift_hue(steps, picture.plane(0), picture.plane(1), picture.plane(2),
                              picture.pixels());
  }
  ForEachPixel<uint8_t>(picture,
                        [=](uint8_t& r, uint8_t& g, uint8_t& b) { ShiftPixel(steps, r, g, b); });
}

}  // namespace feedline::augment
