#include "augment/color.h"

#include <stdexcept>

#include "augment/levels.h"
#include "augment/levels_avx2.h"
#include "image/dispatch.h"

namespace feedline::augment {
namespace {

#if defined(__x86_64__)
using avx2::Load, avx2::Store, avx2::Widen, avx2::Words;

FEEDLINE_AVX2 void SaturateAvx2(float factor, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  const avx2::Blender blend(factor);
  for (int64_t i = 0; i < count; i += 32) {
    const Words red = Widen(Load(r + i)), green = Widen(Load(g + i)), blue = Widen(Load(b + i));
    const Words luma = avx2::Luma(red, green, blue);
    Store(r + i, blend(luma, red));
    Store(g + i, blend(luma, green));
    Store(b + i, blend(luma, blue));
  }
}

FEEDLINE_AVX2_INLINE __m256i LumaAt(const uint8_t* r, const uint8_t* g, const uint8_t* b) {
  return avx2::Narrow(avx2::Luma(Widen(Load(r)), Widen(Load(g)), Widen(Load(b))));
}

FEEDLINE_AVX2 void MakeGrayAvx2(uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  for (int64_t i = 0; i < count; i += 32) {
    const __m256i luma = LumaAt(r + i, g + i, b + i);
    for (uint8_t* plane : {r, g, b}) Store(plane + i, luma);
  }
}

// `count` is a multiple of 32.
FEEDLINE_AVX2 int64_t SumLumaAvx2(const uint8_t* r, const uint8_t* g, const uint8_t* b,
                                  int64_t count) {
  __m256i sums = _mm256_setzero_si256();
  for (int64_t i = 0; i < count; i += 32) {
    sums += _mm256_sad_epu8(LumaAt(r + i, g + i, b + i), _mm256_setzero_si256());
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}
#endif

int64_t SumLuma(const uint8_t* r, const uint8_t* g, const uint8_t* b, int64_t count) {
  int64_t sum = 0, i = 0;
#if defined(__x86_64__)
  if (image::HasVectors()) {
    i = count - count % 32;
    sum = SumLumaAvx2(r, g, b, i);
  }
#endif
  for (; i < count; ++i) sum += Luma(r[i], g[i], b[i]);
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
#if defined(__x86_64__)
  if (image::HasVectors()) {
    return SaturateAvx2(single, picture.plane(0), picture.plane(1), picture.plane(2),
                        picture.pixels());
  }
#endif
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
#if defined(__x86_64__)
  if (image::HasVectors()) {
    return MakeGrayAvx2(picture.plane(0), picture.plane(1), picture.plane(2), picture.pixels());
  }
#endif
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
