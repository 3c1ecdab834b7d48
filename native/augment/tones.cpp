#include "augment/tones.h"

#include <numeric>
#include <optional>

#include "augment/color.h"
#include "augment/levels.h"
#include "augment/lookup.h"
#include "augment/tones_deep.h"

namespace feedline::augment {
namespace {

Table Unchanged() {
  Table table;
  std::iota(table.begin(), table.end(), 0);
  return table;
}

// Joins the steps for one 8-bit plane into a table. The plane changes only in `Apply`.
class JoinedTones {
 public:
  JoinedTones(uint8_t* plane, int64_t count) : plane_(plane), count_(count) {}

  // `mean` is the base of a contrast step.
  void Add(Step step, int mean) {
    const double amount = step[0];
    switch (step.kind()) {
      case Kind::kBrightness:
      case Kind::kContrast: {
        const int base = step.kind() == Kind::kContrast ? mean : 0;
        const float factor = BlendFactor(amount);
        return Then([=](int level) { return Blend(base, level, factor); });
      }
      case Kind::kInvert:
        return Then([](int level) { return 255 - level; });
      case Kind::kPosterize: {
        const int mask = 0xff00 >> static_cast<int>(std::clamp(amount, 0.0, 8.0));
        return Then([=](int level) { return level & mask; });
      }
      case Kind::kSolarize:
        return Then([=](int level) { return level < amount ? level : 255 - level; });
      case Kind::kSolarizeAdd:
        return Then(
            [=](int level) { return level < step[1] ? Clipped<uint8_t>(level + amount) : level; });
      case Kind::kEqualize:
        return Equalize();
      default:
        return Stretch();
    }
  }

  void Apply() const {
    if (table_ != Unchanged()) LookUp(table_, plane_, count_);
  }

 private:
  template <typename Change>
  void Then(Change change) {
    for (uint8_t& level : table_) level = static_cast<uint8_t>(change(level));
  }

  // The histogram that the plane would have after the steps so far.
  Histogram Count() {
    if (!original_) original_ = CountLevels(plane_, count_);
    Histogram histogram{};
    for (int level = 0; level < 256; ++level) histogram[table_[level]] += (*original_)[level];
    return histogram;
  }

  static std::pair<int, int> Extremes(const Histogram& histogram) {
    int lowest = 0, highest = 255;
    while (histogram[lowest] == 0) ++lowest;
    while (histogram[highest] == 0) --highest;
    return {lowest, highest};
  }

  // As Pillow, which gives each new level a whole number of pixels.
  void Equalize() {
    const Histogram histogram = Count();
    const int64_t share = (count_ - histogram[Extremes(histogram).second]) / 255;
    if (share == 0) return;
    Table equalized;
    int64_t darker = share / 2;
    for (int level = 0; level < 256; darker += histogram[level++]) {
      equalized[level] = std::min<int64_t>(darker / share, 255);
    }
    Then([&](int level) { return equalized[level]; });
  }

  std::pair<int, int> Extremes() {
    if (!std::is_sorted(table_.begin(), table_.end())) return Extremes(Count());
    // The table keeps the levels in order, so the slower count is not needed.
    const auto [lowest, highest] = FindExtremes(plane_, count_);
    return {table_[lowest], table_[highest]};
  }

  void Stretch() {
    const auto [lowest, highest] = Extremes();
    if (lowest == highest) return;
    const double scale = 255.0 / (highest - lowest), offset = -lowest * scale;
    Then([=](int level) { return std::clamp(static_cast<int>(level * scale + offset), 0, 255); });
  }

  uint8_t* plane_;
  int64_t count_;
  Table table_ = Unchanged();
  std::optional<Histogram> original_;
};

bool IsContrast(Step step) { return step.kind() == Kind::kContrast; }
bool IsBlend(Step step) { return IsContrast(step) || step.kind() == Kind::kBrightness; }

// Only the first of the steps may be a contrast step.
void ChangeInOnePass(const Step* first, const Step* stop, const Picture& picture) {
  const int mean = IsContrast(*first) ? Nearest<uint8_t>(MeanLuma(picture)) : 0;
  if (first + 1 == stop && IsBlend(*first)) {
    return BlendLevels(mean, BlendFactor((*first)[0]), picture);
  }
  for (int64_t channel = 0; channel < picture.channels; ++channel) {
    JoinedTones tones(picture.plane(channel), picture.pixels());
    for (const Step* step = first; step != stop; ++step) tones.Add(*step, mean);
    tones.Apply();
  }
}

}  // namespace

void ChangeTones(Span<const Step> steps, const Picture& picture) {
  if (picture.sample != Sample::kUint8) {
    for (const Step step : steps) ChangeDeepTones(step, picture);
    return;
  }
  // The mean luma cannot be found from the tables, so each contrast step begins a new pass.
  for (const Step* first = steps.begin(); first != steps.end();) {
    const Step* stop = std::find_if(first + 1, steps.end(), IsContrast);
    ChangeInOnePass(first, stop, picture);
    first = stop;
  }
}

}  // namespace feedline::augment
