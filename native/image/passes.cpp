#include "image/passes.h"

#include <algorithm>

#include "image/dispatch.h"

namespace feedline::image {
namespace {

uint8_t ToLevel(int32_t sum) { return std::clamp((sum + kHalfLevel) >> kWeightBits, 0, 255); }

void Across(const Pass& pass, const uint8_t* in, size_t in_stride, size_t rows, uint8_t* out,
            size_t out_stride) {
  const FixedTaps& taps = pass.taps;
  for (size_t row = 0; row < rows; row += kRowBlock) {
    for (size_t x = 0, width = taps.size; x < width; ++x) {
      const uint8_t* pixels = in + row * in_stride + taps.first[x];
      int32_t sums[kRowBlock] = {};
      for (int32_t tap = 0; tap < taps.count[x]; ++tap) {
        const int32_t weight = taps.weights(tap)[x];
        for (size_t i = 0; i < kRowBlock; ++i) sums[i] += pixels[i * in_stride + tap] * weight;
      }
      for (size_t i = 0; i < kRowBlock; ++i) out[(row + i) * out_stride + x] = ToLevel(sums[i]);
    }
  }
}

void Down(const Pass& pass, size_t y, const uint8_t* const* lines, size_t size, uint8_t* out) {
  constexpr size_t kStep = 32;
  for (size_t x = 0; x < size; x += kStep) {
    int32_t sums[kStep] = {};
    for (int32_t tap = 0; tap < pass.taps.count[y]; ++tap) {
      const int32_t weight = pass.taps.weights(tap)[y];
      for (size_t i = 0; i < kStep; ++i) sums[i] += lines[tap][x + i] * weight;
    }
    for (size_t i = 0; i < kStep; ++i) out[x + i] = ToLevel(sums[i]);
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
