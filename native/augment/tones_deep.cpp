#include "augment/tones_deep.h"

#include <vector>

#include "augment/color.h"
#include "augment/levels.h"

namespace feedline::augment {
namespace {

constexpr int kBins = 65536;

template <typename Value, typename Change>
void ChangeEach(Value* plane, int64_t count, Change change) {
  std::transform(plane, plane + count, plane, change);
}

// Which of `bins` equal parts of the range the level is in. NaN is in the first.
int Bin(float level, int bins) {
  return level > 0 ? static_cast<int>(std::min(level * bins, bins - 1.0f)) : 0;
}
int Bin(uint16_t level, int bins) { return (int64_t{level} * bins) >> 16; }

template <typename Value>
void Posterize(double bits, Value* plane, int64_t count) {
  const int bins = 1 << static_cast<int>(std::clamp(bits, 0.0, 16.0));
  const double width = (std::is_integral_v<Value> ? kBins : 1.0) / bins;
  ChangeEach(plane, count, [=](Value level) { return Nearest<Value>(Bin(level, bins) * width); });
}

// Each level becomes the share of the pixels that are darker, among those below the lightest.
template <typename Value>
void Equalize(Value* plane, int64_t count) {
  std::vector<int64_t> darker(kBins + 1);
  for (int64_t i = 0; i < count; ++i) ++darker[Bin(plane[i], kBins) + 1];
  int lightest = 0;
  while ((darker[lightest + 1] += darker[lightest]) < count) ++lightest;
  if (darker[lightest] == 0) return;
  const double scale = kWhite<Value> / darker[lightest];
  ChangeEach(plane, count,
             [&](Value level) { return Clipped<Value>(darker[Bin(level, kBins)] * scale); });
}

template <typename Value>
void Stretch(Value* plane, int64_t count) {
  const auto extremes = std::minmax_element(plane, plane + count);
  const double lowest = *extremes.first, highest = *extremes.second;
  if (!(lowest < highest)) return;
  const double scale = kWhite<Value> / (highest - lowest);
  ChangeEach(plane, count, [=](Value level) { return Clipped<Value>((level - lowest) * scale); });
}

// A float that is written as the threshold counts as reaching it, however it was rounded.
template <typename Value>
double AsThreshold(double threshold) {
  if (std::is_integral_v<Value>) return threshold;
  return static_cast<float>(std::clamp(threshold, -1e30, 1e30));
}

template <typename Value>
void ChangePlane(Step step, double base, Value* plane, int64_t count) {
  const double amount = step[0];
  const auto inverted = [](Value level) { return static_cast<Value>(kWhite<Value> - level); };
  switch (step.kind()) {
    case Kind::kBrightness:
    case Kind::kContrast:
      return ChangeEach(plane, count,
                        [=](Value level) { return BlendDeep<Value>(base, level, amount); });
    case Kind::kInvert:
      return ChangeEach(plane, count, inverted);
    case Kind::kPosterize:
      return Posterize(amount, plane, count);
    case Kind::kSolarize:
      return ChangeEach(plane, count, [=, threshold = AsThreshold<Value>(amount)](Value level) {
        return level < threshold ? level : inverted(level);
      });
    case Kind::kSolarizeAdd:
      return ChangeEach(plane, count, [=, threshold = AsThreshold<Value>(step[1])](Value level) {
        return level < threshold ? Clipped<Value>(level + amount) : level;
      });
    case Kind::kEqualize:
      return Equalize(plane, count);
    default:
      return Stretch(plane, count);
  }
}

}  // namespace

void ChangeDeepTones(Step step, const Picture& picture) {
  const double base = step.kind() == Kind::kContrast ? MeanLuma(picture) : 0;
  WithDeepType(picture, [&](auto type) {
    for (int64_t channel = 0; channel < picture.channels; ++channel) {
      ChangePlane(step, base, picture.plane<decltype(type)>(channel), picture.pixels());
    }
  });
}

}  // namespace feedline::augment
