#include "image/passes.h"

#include <algorithm>

#include "image/dispatch.h"

namespace feedline::image {
namespace {

uint8_t ToLevel(int32_t sum) { return std::clamp((sum + kHalfLevel) >> kWeightBits, 0, 255); }

// Row by row, the pixels stay in the first cache however many channels there are.
void Across(const Pass& pass, const uint8_t* in, size_t in_stride, size_t rows, uint8_t* out,
            size_t out_stride) {
  const size_t width = pass.taps.size;
  const int32_t *first = pass.taps.first.data(), *counts = pass.taps.count.data();
  const int32_t* const weights = pass.taps.weights(0);
  for (size_t row = 0; row < rows; row += kRowBlock) {
    for (size_t x = 0; x < width; ++x) {
      const uint8_t* pixels = in + row * in_stride + first[x];
      int32_t sums[kRowBlock] = {};
      const int32_t *weight = weights + x, *const last = weight + (counts[x] - 1) * width;
      for (;; weight += width, ++pixels) {
        for (size_t i = 0; i < kRowBlock; ++i) sums[i] += pixels[i * in_stride] * *weight;
        if (weight == last) break;
      }
      for (size_t i = 0; i < kRowBlock; ++i) out[(row + i) * out_stride + x] = ToLevel(sums[i]);
    }
  }
}

// With the weights split into words, compilers make vector code of this for any processor.
// Inlined, GCC merges two taps into one loop, which it then leaves scalar.
__attribute__((noinline)) void AddLine(const uint8_t* levels, size_t size, int32_t weight,
                                       int32_t* __restrict lows, int16_t* __restrict highs) {
  const auto low = static_cast<int16_t>(weight);
  const auto high = static_cast<int16_t>((weight - low) >> 16);
  for (size_t i = 0; i < size; ++i) {
    lows[i] += static_cast<int16_t>(levels[i]) * low;
    highs[i] += levels[i] * high;
  }
}

void Down(const Pass& pass, size_t y, const uint8_t* const* lines, size_t size, uint8_t* out) {
  constexpr size_t kStep = 1024;
  int32_t lows[kStep];
  int16_t highs[kStep];
  for (size_t x = 0; x < size; x += kStep) {
    const size_t length = std::min(kStep, size - x);
    std::fill_n(lows, length, 0);
    std::fill_n(highs, length, 0);
    for (int32_t tap = 0; tap < pass.taps.count[y]; ++tap) {
      AddLine(lines[tap] + x, length, pass.taps.weights(tap)[y], lows, highs);
    }
    for (size_t i = 0; i < length; ++i) {
      const auto sum = static_cast<int16_t>(highs[i] + ((lows[i] + kHalfLevel) >> 16));
      out[x + i] = std::clamp<int16_t>(sum >> (kWeightBits - 16), 0, 255);
    }
  }
}

}  // namespace

void PrepareAcross(const Axis& axis, Filter filter, bool mirror, Pass& pass) {
  if (!pass.taps.Build(axis, filter, mirror)) return;
  pass.across = Across;
#if defined(__x86_64__)
  if (HasVectors()) pass.across = HasAvx512Bytes() ? PackAcrossAvx512(pass) : PackAcrossAvx2(pass);
#endif
}

void PrepareDown(const Axis& axis, Filter filter, Pass& pass) {
  if (!pass.taps.Build(axis, filter, false)) return;
  pass.down = Down;
#if defined(__x86_64__)
  if (HasVectors()) pass.down = HasAvx512Bytes() ? PackDownAvx512(pass) : PackDownAvx2(pass);
#endif
}

#if defined(__x86_64__)
bool AreClose(const FixedTaps& taps, size_t outputs, int32_t reach) {
  for (size_t x = 0; x < taps.first.size(); x += outputs) {
    const int32_t* first = &taps.first[x];
    // The first pixels rise, or else fall, from each output to the next.
    if (std::abs(first[0] - first[outputs - 1]) > reach) return false;
  }
  return true;
}
#endif

}  // namespace feedline::image
