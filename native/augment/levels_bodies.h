// `Luma` and `Blend` for a vector of any width, with the same results.
//
// Include levels_avx2.h or levels_avx512.h, and only one of them in a file.
#pragma once

#include <cmath>

#include "augment/levels.h"

#define KERNEL TARGET FEEDLINE_INLINE inline

namespace feedline::augment::LEVEL {

// The bytes of a vector as words, in the order that `Narrow` turns back into the order of the
// bytes.
struct Words {
  Vector low, high;
};

KERNEL Words Widen(Vector bytes) {
  const Vector zero = Vector{};
  return {MM(unpacklo_epi8)(bytes, zero), MM(unpackhi_epi8)(bytes, zero)};
}

// Clips to the range from 0 to 255.
KERNEL Vector Narrow(Words words) { return MM(packus_epi16)(words.low, words.high); }

// The words of a vector as floats, in the order that `Truncate` turns back into the order of the
// words.
struct Floats {
  FloatVector low, high;
};

KERNEL Floats ToFloats(Vector unsigned_words) {
  const Vector zero = Vector{};
  return {MM(cvtepi32_ps)(MM(unpacklo_epi16)(unsigned_words, zero)),
          MM(cvtepi32_ps)(MM(unpackhi_epi16)(unsigned_words, zero))};
}

// Clips to the range of signed words.
KERNEL Vector Truncate(Floats floats) {
  return MM(packs_epi32)(MM(cvttps_epi32)(floats.low), MM(cvttps_epi32)(floats.high));
}

// Takes and gives words. Green's weight is too large for a signed word, so green is
// subtracted from the others, and added to the result.
KERNEL Vector Luma(Vector red, Vector green, Vector blue) {
  const Vector weights = MM(set1_epi32)(kBlueWeight << 16 | kRedWeight);
  const Vector r = MM(sub_epi16)(red, green), b = MM(sub_epi16)(blue, green);
  const Vector low = MM(madd_epi16)(MM(unpacklo_epi16)(r, b), weights);
  const Vector high = MM(madd_epi16)(MM(unpackhi_epi16)(r, b), weights);
  const Vector twice = MM(packs_epi32)(MM(srai_epi32)(low, 15), MM(srai_epi32)(high, 15));
  return MM(add_epi16)(green, MM(mulhrs_epi16)(twice, MM(set1_epi16)(1 << 14)));
}

KERNEL Words Luma(Words red, Words green, Words blue) {
  return {Luma(red.low, green.low, blue.low), Luma(red.high, green.high, blue.high)};
}

// Blends by one factor. Nearly every factor has a neighbour in 65,536ths that gives the same
// levels in far fewer instructions. The others are computed in floats.
class Blender {
 public:
  TARGET explicit Blender(float factor) : factor_(factor) {
    if (std::abs(factor) > 64) return;  // A product would outgrow a word.
    const int below = static_cast<int>(std::floor(factor * 65536));
    for (const int fixed : {below, below + 1}) {
      if (!Agrees(fixed)) continue;
      whole_ = static_cast<int16_t>((fixed + 32768) >> 16);
      fraction_ = static_cast<int16_t>(fixed - whole_ * 65536);
      is_fixed_ = true;
      return;
    }
  }

  KERNEL Vector operator()(Words base, Words level) const {
    if (is_fixed_) return Narrow({InWords(base.low, level.low), InWords(base.high, level.high)});
    return Narrow({InFloats(base.low, level.low), InFloats(base.high, level.high)});
  }

 private:
  // Whether every difference of two levels gives the same step, whichever base it is added to.
  KERNEL bool Agrees(int fixed) const {
    int misses = 0;
    for (int difference = -255; difference <= 255; ++difference) {
      const float product = factor_ * static_cast<float>(difference);
      const float step = static_cast<float>((fixed * difference) >> 16);
      // Adding a base can round a product that is just short of a whole number up to it.
      misses += (product < step) | (product - step >= 1 - 0x1p-16f);
    }
    return misses == 0;
  }

  KERNEL Vector InWords(Vector base, Vector level) const {
    const Vector difference = MM(sub_epi16)(level, base);
    const Vector whole = MM(mullo_epi16)(difference, MM(set1_epi16)(whole_));
    const Vector fraction = MM(mulhi_epi16)(difference, MM(set1_epi16)(fraction_));
    return MM(add_epi16)(base, MM(add_epi16)(whole, fraction));
  }

  KERNEL Vector InFloats(Vector base, Vector level) const {
    const Floats from = ToFloats(base), to = ToFloats(level);
    return Truncate(
        {from.low + factor_ * (to.low - from.low), from.high + factor_ * (to.high - from.high)});
  }

  float factor_;
  bool is_fixed_ = false;
  int16_t whole_ = 0, fraction_ = 0;
};

}  // namespace feedline::augment::LEVEL
