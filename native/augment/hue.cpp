// Shifting the hue. 8-bit pixels get the result of a trip through Pillow's 8-bit HSV.
//
// The circle of hues has six sectors, from red to yellow, green, cyan, blue and magenta. In each,
// one channel is the highest, one is the lowest, and the third rises or falls between them.
#include <array>
#include <cmath>

#include "augment/color.h"
#include "augment/levels.h"
#include "augment/levels_avx2.h"
#include "image/dispatch.h"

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
constexpr std::array<uint8_t, 32> kShortfalls = FindShortfalls();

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

#if defined(__x86_64__)
using avx2::Load, avx2::Narrow, avx2::Store, avx2::Widen, avx2::Words;

FEEDLINE_AVX2_INLINE __m256i EachByte(int value) {
  return _mm256_set1_epi8(static_cast<char>(value));
}
FEEDLINE_AVX2_INLINE __m256i EachWord(int value) {
  return _mm256_set1_epi16(static_cast<int16_t>(value));
}
FEEDLINE_AVX2_INLINE __m256i Times(__m256i words, int factor) {
  return _mm256_mullo_epi16(words, EachWord(factor));
}
FEEDLINE_AVX2_INLINE __m256i Choose(__m256i signs, __m256i if_set, __m256i otherwise) {
  return _mm256_blendv_epi8(otherwise, if_set, signs);
}

// Divides unsigned words. Single precision never rounds such a quotient up to a whole number.
FEEDLINE_AVX2_INLINE __m256i Divide(__m256i words, __m256i by) {
  const avx2::Floats above = avx2::ToFloats(words), below = avx2::ToFloats(by);
  return avx2::Truncate({above.low / below.low, above.high / below.high});
}

struct Quotient {
  __m256i whole, is_exact;
};

// The hue's distance from the primary before the highest channel. `pairs` has the levels of the
// channels after and before the highest.
FEEDLINE_AVX2_INLINE Quotient FindDistance(__m256i pairs, __m256i chroma) {
  const __m256i twice = _mm256_add_epi16(chroma, chroma);
  const __m256i difference = _mm256_maddubs_epi16(pairs, EachWord(85 - 85 * 256 + 65536));
  const __m256i scaled = _mm256_add_epi16(difference, Times(twice, 85));
  const __m256i whole = Divide(scaled, twice);
  return {whole, _mm256_cmpeq_epi16(_mm256_mullo_epi16(whole, twice), scaled)};
}

FEEDLINE_AVX2_INLINE __m256i IsShortfall(__m256i hue) {
  const __m256i both = Load(kShortfalls.data()), index = _mm256_srli_epi16(hue, 3) & EachByte(15);
  const __m256i bits = Choose(hue, _mm256_shuffle_epi8(_mm256_permute4x64_epi64(both, 0xee), index),
                              _mm256_shuffle_epi8(_mm256_permute4x64_epi64(both, 0x44), index));
  const __m256i powers = _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
  const __m256i bit = _mm256_shuffle_epi8(powers, hue & EachByte(7));
  return _mm256_cmpeq_epi8(bits & bit, bit);
}

FEEDLINE_AVX2_INLINE __m256i FindHue(__m256i red, __m256i green, __m256i blue, __m256i highest,
                                     __m256i chroma) {
  const __m256i is_red = _mm256_cmpeq_epi8(red, highest);
  const __m256i is_green = _mm256_cmpeq_epi8(green, highest);
  const __m256i after = Choose(is_red, green, Choose(is_green, blue, red));
  const __m256i before = red ^ green ^ blue ^ highest ^ after;
  const Words divisor = Widen(_mm256_max_epu8(chroma, EachByte(1)));
  const Quotient low = FindDistance(_mm256_unpacklo_epi8(after, before), divisor.low);
  const Quotient high = FindDistance(_mm256_unpackhi_epi8(after, before), divisor.high);
  // Blue, the primary before red, counts as -85 unless that would make the hue negative.
  const __m256i is_past_red = _mm256_cmpeq_epi8(_mm256_max_epu8(green, blue), green);
  const __m256i start = Choose(is_red, _mm256_sub_epi8(EachByte(170), is_past_red),
                               _mm256_andnot_si256(is_green, EachByte(85)));
  const __m256i hue = _mm256_add_epi8(start, Narrow({low.whole, high.whole}));
  return _mm256_add_epi8(hue, _mm256_packs_epi16(low.is_exact, high.is_exact) & IsShortfall(hue));
}

FEEDLINE_AVX2_INLINE __m256i FindSaturation(__m256i highest, __m256i chroma) {
  const Words above = Widen(chroma), below = Widen(_mm256_max_epu8(highest, EachByte(1)));
  return Narrow(
      {Divide(Times(above.low, 255), below.low), Divide(Times(above.high, 255), below.high)});
}

// How far the middle and the lowest level lie below the highest.
struct Drops {
  __m256i middle, lowest;
};

FEEDLINE_AVX2_INLINE Drops FindDrops(__m256i highest, __m256i saturation, __m256i fall) {
  const __m256i depth = _mm256_mullo_epi16(highest, saturation);
  // 387 / 2^23 is just under 1 / (255 * 85). The remainder fits a word, and decides the rounding.
  const __m256i about = _mm256_srli_epi16(_mm256_mulhi_epu16(depth, Times(fall, 387)), 7);
  const __m256i rest = _mm256_sub_epi16(_mm256_mullo_epi16(depth, fall), Times(about, 255 * 85));
  return {_mm256_sub_epi16(about, _mm256_cmpgt_epi16(rest, EachWord(255 * 85 / 2))),
          _mm256_mulhi_epu16(_mm256_add_epi16(depth, EachWord(128)), EachWord(257))};
}

// Replaces red, green and blue with hue, saturation and value.
FEEDLINE_AVX2 void ToHsv(uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  for (int64_t i = 0; i < count; i += 32) {
    const __m256i red = Load(r + i), green = Load(g + i), blue = Load(b + i);
    const __m256i highest = _mm256_max_epu8(red, _mm256_max_epu8(green, blue));
    const __m256i chroma =
        _mm256_sub_epi8(highest, _mm256_min_epu8(red, _mm256_min_epu8(green, blue)));
    Store(g + i, FindSaturation(highest, chroma));
    Store(r + i, FindHue(red, green, blue, highest, chroma));
    Store(b + i, highest);
  }
}

FEEDLINE_AVX2 void ToShiftedRgb(uint8_t shift, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  for (int64_t i = 0; i < count; i += 32) {
    const __m256i hue = _mm256_add_epi8(Load(r + i), EachByte(shift)), highest = Load(b + i);
    __m256i past = hue;  // the distance from the last primary
    for (int k = 0; k < 3; ++k) past = _mm256_min_epu8(past, _mm256_sub_epi8(past, EachByte(85)));
    const __m256i side = _mm256_sub_epi8(EachByte(85), _mm256_add_epi8(past, past));
    const Words tops = Widen(highest), saturations = Widen(Load(g + i));
    const Words falls = Widen(_mm256_abs_epi8(side));
    const Drops low = FindDrops(tops.low, saturations.low, falls.low);
    const Drops high = FindDrops(tops.high, saturations.high, falls.high);
    const __m256i middle = _mm256_sub_epi8(highest, Narrow({low.middle, high.middle}));
    const __m256i lowest = _mm256_sub_epi8(highest, Narrow({low.lowest, high.lowest}));

    // These are the levels of the last primary and the next one.
    const __m256i last = Choose(side, middle, highest), next = middle ^ highest ^ last;
    const __m256i primary = _mm256_sub_epi8(hue, past);
    const __m256i is_green = _mm256_cmpeq_epi8(primary, EachByte(85));
    const __m256i is_blue = _mm256_cmpeq_epi8(primary, EachByte(170));
    Store(r + i, Choose(is_green, lowest, Choose(is_blue, next, last)));
    Store(g + i, Choose(is_green, last, Choose(is_blue, lowest, next)));
    Store(b + i, Choose(is_green, next, Choose(is_blue, last, lowest)));
  }
}

// Two short loops are faster than one long one, because the processor overlaps more of their
// rounds.
void ShiftAvx2(uint8_t shift, uint8_t* r, uint8_t* g, uint8_t* b, int64_t count) {
  constexpr int64_t kPart = 2048;
  for (int64_t i = 0; i < count; i += kPart) {
    const int64_t part = std::min(kPart, count - i);
    ToHsv(r + i, g + i, b + i, part);
    ToShiftedRgb(shift, r + i, g + i, b + i, part);
  }
}
#endif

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
#if defined(__x86_64__)
  if (image::HasVectors()) {
    return ShiftAvx2(steps, picture.plane(0), picture.plane(1), picture.plane(2), picture.pixels());
  }
#endif
  ForEachPixel<uint8_t>(picture,
                        [=](uint8_t& r, uint8_t& g, uint8_t& b) { ShiftPixel(steps, r, g, b); });
}

}  // namespace feedline::augment
