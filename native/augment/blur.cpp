#include "augment/blur.h"

#include <vector>

#include "augment/blur_quick.h"
#include "augment/gaussian.h"
#include "augment/levels.h"

namespace feedline::augment {
namespace {

// The lines along one axis of a plane. The distances count values.
struct Lines {
  int64_t count, length;
  int64_t between, along;
};

template <typename In, typename Out>
void BlurLines(const LineBlur& blur, Lines lines, const In* in, Out* out) {
  std::vector<LineBlur::Values> sharp(lines.length), blurred(lines.length);
  for (int64_t first = 0; first < lines.count; first += LineBlur::kLines) {
    const int64_t count = std::min<int64_t>(LineBlur::kLines, lines.count - first);
    for (int64_t place = 0; place < lines.length; ++place) {
      const In* from = in + first * lines.between + place * lines.along;
      for (int64_t k = 0; k < count; ++k) sharp[place].of[k] = from[k * lines.between];
    }
    blur.Run(sharp.data(), blurred.data());
    for (int64_t place = 0; place < lines.length; ++place) {
      Out* to = out + first * lines.between + place * lines.along;
      for (int64_t k = 0; k < count; ++k)
        to[k * lines.between] = Nearest<Out>(blurred[place].of[k]);
    }
  }
}

template <typename Value>
void BlurPrecisely(double sigma, const Picture& in, const Picture& out) {
  const LineBlur across(sigma, in.width), down(sigma, in.height);
  std::vector<float> half_done(in.pixels());
  for (int64_t channel = 0; channel < in.channels; ++channel) {
    BlurLines(across, {in.height, in.width, in.width, 1}, in.plane<Value>(channel),
              half_done.data());
    BlurLines(down, {in.width, in.height, 1, in.width}, half_done.data(),
              out.plane<Value>(channel));
  }
}

}  // namespace

void Blur(double sigma, const Picture& in, const Picture& out) {
  if (in.sample == Sample::kUint8) {
    if (sigma <= kMostQuickSigma) return BlurQuickly(sigma, in, out);
    return BlurPrecisely<uint8_t>(sigma, in, out);
  }
  WithDeepType(in, [&](auto type) { BlurPrecisely<decltype(type)>(sigma, in, out); });
}

}  // namespace feedline::augment
