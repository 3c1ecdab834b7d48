#include "augment/color.h"

#include <stdexcept>

#include "augment/color_kernels.h"
#include "augment/levels.h"

namespace feedline::augment {
namespace {

int64_t SumLuma(const uint8_t* r, const uint8_t* g, const uint8_t* b, int64_t count) {
  if (const ColorKernels* kernels = FindColorKernels()) return kernels->sum_luma(r, g, b, count);
  int64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += Luma(r[i], g[i], b[i]);
  return sum;
}

}  // namespace

void Saturate(double factor, const Picture& picture) {
  if (picture.sample != Sample::kUint8) {
    return WithDeepType(picture, [&](auto type) {
      using Value = decltype(type);
      ForEachPixel<Value>(picture, [=](Value& red, Value& green, Value& blue) {
        const double luma = LumaDeep(red, green, blue);
        for (Value* level : {&red, &green, &blue}) *level = BlendDeep<Value>(luma, *level, factor);
      });
    });
  }
  const float single = BlendFactor(factor);
  if (const ColorKernels* kernels = FindColorKernels()) {
    return kernels->saturate(single, picture.plane(0), picture.plane(1), picture.plane(2),
                             picture.pixels());
  }
  ForEachPixel<uint8_t>(picture, [=](uint8_t& red, uint8_t& green, uint8_t& blue) {
    const int luma = Luma(red, green, blue);
    red = Blend(luma, red, single);
    green = Blend(luma, green, single);
    blue = Blend(luma, blue, single);
  });
}

void MakeGray(const Picture& picture) {
  if (picture.sample != Sample::kUint8) {
    return WithDeepType(picture, [&](auto type) {
      using Value = decltype(type);
      ForEachPixel<Value>(picture, [](Value& red, Value& green, Value& blue) {
        red = green = blue = Nearest<Value>(LumaDeep(red, green, blue));
      });
    });
  }
  if (const ColorKernels* kernels = FindColorKernels()) {
    return kernels->make_gray(picture.plane(0), picture.plane(1), picture.plane(2),
                              picture.pixels());
  }
  ForEachPixel<uint8_t>(picture, [](uint8_t& red, uint8_t& green, uint8_t& blue) {
    red = green = blue = Luma(red, green, blue);
  });
}

double MeanLuma(const Picture& picture) {
  if (picture.channels != 1 && picture.channels != 3) {
    throw std::invalid_argument("contrast needs one channel or three");
  }
  // The luma of three equal levels is that level, so one plane can stand for all three.
  Picture rgb = picture;
  if (picture.channels == 1) rgb.plane_stride = 0;
  double sum = 0;
  if (picture.sample == Sample::kUint8) {
    sum = SumLuma(rgb.plane(0), rgb.plane(1), rgb.plane(2), rgb.pixels());
  } else {
    WithDeepType(picture, [&](auto type) {
      ForEachPixel<decltype(type)>(
          rgb, [&](double red, double green, double blue) { sum += LumaDeep(red, green, blue); });
    });
  }
  return sum / picture.pixels();
}

}  // namespace feedline::augment
