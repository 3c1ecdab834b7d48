// Sharpness blends a picture with a smoothed copy, in which a pixel weighs 5 and each of its eight
// neighbours weighs 1. As in Pillow, the outermost pixels stay as they are.

#include "augment/blur.h"
#include "augment/levels.h"
#include "augment/levels_avx2.h"
#include "image/dispatch.h"

namespace feedline::augment {
namespace {

template <typename Sum, typename Value>
Sum WeightedSum(const Value* at, int64_t width) {
  const auto three = [](const Value* row) { return static_cast<Sum>(row[-1]) + row[0] + row[1]; };
  return three(at - width) + three(at) + three(at + width) + Sum{4} * *at;
}

#if defined(__x86_64__)
// Adds one row of neighbours to the sums. `even` is for the pixels 0, 2, 4 and so on.
// No sum outgrows its 16 bits, so the width of the additions does not matter.
KERNEL void AddRow(const uint8_t* at, int centre, __m256i& even, __m256i& odd) {
  const __m256i left = avx2::Load(at - 1), right = avx2::Load(at + 1);
  even += _mm256_maddubs_epi16(left, _mm256_set1_epi16(centre << 8 | 1));
  even += right & _mm256_set1_epi16(255);
  odd += _mm256_maddubs_epi16(avx2::Load(at), _mm256_set1_epi16(centre << 8 | 1));
  odd += _mm256_srli_epi16(right, 8);
}

FEEDLINE_AVX2 void SharpenAvx2(float factor, const uint8_t* in, int64_t width, int64_t count,
                               uint8_t* out) {
  const avx2::Blender blend(factor);
  const __m256i thirteenth = _mm256_set1_epi16(65536 / 13 + 1);
  const __m256i interleave = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
  for (int64_t i = 0; i < count; i += 32) {
    __m256i even = _mm256_set1_epi16(6), odd = even;
    AddRow(in + i - width, 1, even, odd);
    AddRow(in + i, 5, even, odd);
    AddRow(in + i + width, 1, even, odd);
    const __m256i levels = avx2::Load(in + i);
    const __m256i blended =
        blend({_mm256_mulhi_epu16(even, thirteenth), _mm256_mulhi_epu16(odd, thirteenth)},
              {levels & _mm256_set1_epi16(255), _mm256_srli_epi16(levels, 8)});
    avx2::Store(out + i, _mm256_shuffle_epi8(blended, interleave));
  }
}
#endif

// These two change `count` values in a run, across the ends of rows.
void SharpenRun(double factor, const uint8_t* in, int64_t width, int64_t count, uint8_t* out) {
  const float single = BlendFactor(factor);
#if defined(__x86_64__)
  if (image::HasVectors()) return SharpenAvx2(single, in, width, count, out);
#endif
  for (int64_t i = 0; i < count; ++i) {
    out[i] = Blend((WeightedSum<int>(in + i, width) + 6) / 13, in[i], single);
  }
}

template <typename Value>
void SharpenRun(double factor, const Value* in, int64_t width, int64_t count, Value* out) {
  for (int64_t i = 0; i < count; ++i) {
    out[i] = BlendDeep<Value>(WeightedSum<double>(in + i, width) / 13, in[i], factor);
  }
}

template <typename Value>
void SharpenPlanes(double factor, const Picture& in, const Picture& out) {
  const int64_t width = in.width, last_row = in.pixels() - width;
  for (int64_t channel = 0; channel < in.channels; ++channel) {
    const Value* from = in.plane<Value>(channel);
    Value* to = out.plane<Value>(channel);
    SharpenRun(factor, from + width + 1, width, last_row - width - 2, to + width + 1);
    std::copy_n(from, width, to);
    std::copy_n(from + last_row, width, to + last_row);
    for (int64_t row = width; row < last_row; row += width) {
      to[row] = from[row];
      to[row + width - 1] = from[row + width - 1];
    }
  }
}

}  // namespace

void Sharpen(double factor, const Picture& in, const Picture& out) {
  if (in.sample == Sample::kUint8) return SharpenPlanes<uint8_t>(factor, in, out);
  WithDeepType(in, [&](auto type) { SharpenPlanes<decltype(type)>(factor, in, out); });
}

}  // namespace feedline::augment
