// The 8-bit colour steps for a vector of any width. They follow the plain code in color.cpp and
// hue.cpp.
//
// The file that includes this first includes the levels of its width, and defines Repeat, IsEqual,
// IsNegative and Choose.
#pragma once

#include "augment/color_kernels.h"

namespace feedline::augment::LEVEL {
namespace {

constexpr int64_t kBytes = sizeof(Vector);
static_assert(kBytes <= kPlaneSlack);

TARGET void Saturate(float factor, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  const Blender blend(factor);
  for (int64_t i = 0; i < count; i += kBytes) {
    const Words red = Widen(Load(r + i)), green = Widen(Load(g + i)), blue = Widen(Load(b + i));
    const Words luma = Luma(red, green, blue);
    Store(r + i, blend(luma, red));
    Store(g + i, blend(luma, green));
    Store(b + i, blend(luma, blue));
  }
}

KERNEL Vector LumaAt(const uint8_t* r, const uint8_t* g, const uint8_t* b) {
  return Narrow(Luma(Widen(Load(r)), Widen(Load(g)), Widen(Load(b))));
}

TARGET void MakeGray(uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  for (int64_t i = 0; i < count; i += kBytes) {
    const Vector luma = LumaAt(r + i, g + i, b + i);
    for (uint8_t* plane : {r, g, b}) Store(plane + i, luma);
  }
}

TARGET int64_t SumLuma(const uint8_t* r, const uint8_t* g, const uint8_t* b, int64_t count) {
  Vector sums{};
  int64_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    sums += MM(sad_epu8)(LumaAt(r + i, g + i, b + i), Vector{});
  }
  int64_t sum = 0;
  for (int k = 0; k < kBytes / 8; ++k) sum += sums[k];
  for (; i < count; ++i) sum += augment::Luma(r[i], g[i], b[i]);
  return sum;
}

KERNEL Vector EachByte(int value) { return MM(set1_epi8)(static_cast<char>(value)); }
KERNEL Vector EachWord(int value) { return MM(set1_epi16)(static_cast<int16_t>(value)); }
KERNEL Vector Times(Vector words, int factor) { return MM(mullo_epi16)(words, EachWord(factor)); }

// Divides unsigned words. Single precision never rounds such a quotient up to a whole number.
KERNEL Vector Divide(Vector words, Vector by) {
  const Floats above = ToFloats(words), below = ToFloats(by);
  return Truncate({above.low / below.low, above.high / below.high});
}

struct Quotient {
  Vector whole, rest;
};

// The hue's distance from the primary before the highest channel. `pairs` has the levels of the
// channels after and before the highest.
KERNEL Quotient FindDistance(Vector pairs, Vector chroma) {
  const Vector twice = MM(add_epi16)(chroma, chroma);
  const Vector difference = MM(maddubs_epi16)(pairs, EachWord(85 - 85 * 256 + 65536));
  const Vector scaled = MM(add_epi16)(difference, Times(twice, 85));
  const Vector whole = Divide(scaled, twice);
  return {whole, MM(sub_epi16)(scaled, MM(mullo_epi16)(whole, twice))};
}

// Not zero for the hues that are in `kShortfalls`.
KERNEL Vector FindShortfall(Vector hue) {
  const Vector index = MM(srli_epi16)(hue, 3) & EachByte(15);
  const Vector bits = Choose(IsNegative(hue), MM(shuffle_epi8)(Repeat(&kShortfalls[16]), index),
                             MM(shuffle_epi8)(Repeat(&kShortfalls[0]), index));
  const Vector powers = Vector{} + static_cast<int64_t>(0x8040201008040201);
  const Vector bit = MM(shuffle_epi8)(powers, hue & EachByte(7));
  return bits & bit;
}

KERNEL Vector FindHue(Vector red, Vector green, Vector blue, Vector highest, Vector chroma) {
  const auto is_red = IsEqual(red, highest);
  const auto is_green = IsEqual(green, highest);
  const Vector after = Choose(is_red, green, Choose(is_green, blue, red));
  const Vector before = red ^ green ^ blue ^ highest ^ after;
  const Words divisor = Widen(MM(max_epu8)(chroma, EachByte(1)));
  const Quotient low = FindDistance(MM(unpacklo_epi8)(after, before), divisor.low);
  const Quotient high = FindDistance(MM(unpackhi_epi8)(after, before), divisor.high);
  // Blue, the primary before red, counts as -85 unless that would make the hue negative.
  const auto is_past_red = IsEqual(MM(max_epu8)(green, blue), green);
  const Vector start = Choose(is_red, Choose(is_past_red, EachByte(171), EachByte(170)),
                              Choose(is_green, Vector{}, EachByte(85)));
  const Vector hue = MM(add_epi8)(start, Narrow({low.whole, high.whole}));
  const Vector if_exact = MM(subs_epu8)(EachByte(1), Narrow({low.rest, high.rest}));
  return MM(sub_epi8)(hue, MM(min_epu8)(if_exact, FindShortfall(hue)));
}

KERNEL Vector FindSaturation(Vector highest, Vector chroma) {
  const Words above = Widen(chroma), below = Widen(MM(max_epu8)(highest, EachByte(1)));
  return Narrow(
      {Divide(Times(above.low, 255), below.low), Divide(Times(above.high, 255), below.high)});
}

// How far the middle and the lowest level lie below the highest.
struct Drops {
  Vector middle, lowest;
};

KERNEL Drops FindDrops(Vector highest, Vector saturation, Vector fall) {
  const Vector depth = MM(mullo_epi16)(highest, saturation);
  // 387 / 2^23 is just under 1 / (255 * 85). The remainder fits a word, and decides the rounding.
  const Vector about = MM(srli_epi16)(MM(mulhi_epu16)(depth, Times(fall, 387)), 7);
  const Vector rest = MM(sub_epi16)(MM(mullo_epi16)(depth, fall), Times(about, 255 * 85));
  const Vector rounds_up = MM(srli_epi16)(MM(sub_epi16)(EachWord(255 * 85 / 2), rest), 15);
  return {MM(add_epi16)(about, rounds_up),
          MM(mulhi_epu16)(MM(add_epi16)(depth, EachWord(128)), EachWord(257))};
}

// Replaces red, green and blue with hue, saturation and value.
TARGET void ToHsv(uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  for (int64_t i = 0; i < count; i += kBytes) {
    const Vector red = Load(r + i), green = Load(g + i), blue = Load(b + i);
    const Vector highest = MM(max_epu8)(red, MM(max_epu8)(green, blue));
    const Vector chroma = MM(sub_epi8)(highest, MM(min_epu8)(red, MM(min_epu8)(green, blue)));
    Store(g + i, FindSaturation(highest, chroma));
    Store(r + i, FindHue(red, green, blue, highest, chroma));
    Store(b + i, highest);
  }
}

TARGET void ToShiftedRgb(uint8_t shift, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  for (int64_t i = 0; i < count; i += kBytes) {
    const Vector hue = MM(add_epi8)(Load(r + i), EachByte(shift)), highest = Load(b + i);
    Vector past = hue;  // the distance from the last primary
    for (int k = 0; k < 3; ++k) past = MM(min_epu8)(past, MM(sub_epi8)(past, EachByte(85)));
    const Vector side = MM(sub_epi8)(EachByte(85), MM(add_epi8)(past, past));
    const Words tops = Widen(highest), saturations = Widen(Load(g + i));
    const Words falls = Widen(MM(abs_epi8)(side));
    const Drops low = FindDrops(tops.low, saturations.low, falls.low);
    const Drops high = FindDrops(tops.high, saturations.high, falls.high);
    const Vector middle = MM(sub_epi8)(highest, Narrow({low.middle, high.middle}));
    const Vector lowest = MM(sub_epi8)(highest, Narrow({low.lowest, high.lowest}));

    // These are the levels of the last primary and the next one.
    const Vector last = Choose(IsNegative(side), middle, highest), next = middle ^ highest ^ last;
    const Vector primary = MM(sub_epi8)(hue, past);
    const auto is_green = IsEqual(primary, EachByte(85));
    const auto is_blue = IsEqual(primary, EachByte(170));
    Store(r + i, Choose(is_green, lowest, Choose(is_blue, next, last)));
    Store(g + i, Choose(is_green, last, Choose(is_blue, lowest, next)));
    Store(b + i, Choose(is_green, next, Choose(is_blue, last, lowest)));
  }
}

// Two short loops are faster than one long one, because the processor overlaps more of their
// rounds.
void ShiftHue(uint8_t shift, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  constexpr int64_t kPart = 2048;
  for (int64_t i = 0; i < count; i += kPart) {
    const int64_t part = std::min(kPart, count - i);
    ToHsv(r + i, g + i, b + i, part);
    ToShiftedRgb(shift, r + i, g + i, b + i, part);
  }
}

}  // namespace

const ColorKernels kColorKernels{Saturate, MakeGray, SumLuma, ShiftHue};

}  // namespace feedline::augment::LEVEL
