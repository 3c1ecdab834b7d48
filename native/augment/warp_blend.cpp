#include "augment/warp_blend.h"

#include <array>

#include "image/dispatch.h"

namespace feedline::augment {
namespace {

BlendWeights MakeWeights(Resampling resampling) {
  BlendWeights made;
  for (int phase = 0; phase < kPhases; ++phase) {
    const double t = static_cast<double>(phase) / kPhases, s = 1 - t;
    // Rounding the running totals keeps the sum at one, and an edge's error under one level.
    std::array<double, 5> totals{0, 0, s, 1, 1};
    if (resampling == Resampling::kBicubic) totals = {0, -t * s * s, s, 1 + t * t * s, 1};
    const auto weight = [&](int tap, int bits) {
      return std::lround(totals[tap] * (1 << bits)) - std::lround(totals[tap + 1] * (1 << bits));
    };
    for (int tap = 0; tap < 4; ++tap) {
      made.down[phase][tap] = static_cast<int8_t>(weight(tap, kDownBits));
      std::fill_n(&made.across[phase][2 * tap], 2, static_cast<int16_t>(weight(tap, kAcrossBits)));
    }
  }
  return made;
}

const BlendWeights& WeightsOf(Resampling resampling) {
  static const BlendWeights linear = MakeWeights(Resampling::kBilinear);
  static const BlendWeights cubic = MakeWeights(Resampling::kBicubic);
  return resampling == Resampling::kBicubic ? cubic : linear;
}

// Reads the taps from `kFirst` up to `kEnd` on each axis. The others must have no weight.
template <int kFirst, int kEnd>
void BlendPixels(const Grid grid, const BlendWeights& weights, const Picture in,
                 const Picture out) {
  for (int64_t row = 0; row < out.height; ++row) {
    const Run run = grid.Inside(row, in, out);
    for (int64_t column = run.begin; column < run.end; ++column) {
      const int64_t x = grid.x.at(column, row), y = grid.y.at(column, row);
      const int16_t* across = weights.across[Phase(x)];
      const int8_t* down = weights.down[Phase(y)];
      int64_t columns[4], lines[4];
      for (int tap = kFirst; tap < kEnd; ++tap) {
        columns[tap] = std::clamp<int64_t>(FirstTap(x) + tap, 0, in.width - 1);
        lines[tap] = std::clamp<int64_t>(FirstTap(y) + tap, 0, in.height - 1) * in.width;
      }
      for (int64_t channel = 0; channel < in.channels; ++channel) {
        int32_t sum = 0;
        for (int j = kFirst; j < kEnd; ++j) {
          const uint8_t* line = in.plane(channel) + lines[j];
          int32_t part = 0;
          for (int i = kFirst; i < kEnd; ++i) part += across[2 * i] * line[columns[i]];
          sum += down[j] * part;
        }
        out.plane(channel)[row * out.width + column] = std::clamp(sum >> kSumBits, 0, 255);
      }
    }
  }
}

void Blend(const Grid& grid, Resampling resampling, const Picture& in, const Picture& out) {
  const BlendWeights& weights = WeightsOf(resampling);
#if defined(__x86_64__)
  if (image::HasVectors()) {
    if (grid.ShiftsRows()) return BlendRows(grid, weights, in, out);
    if (BlendTiles(grid, weights, in, out)) return;
  }
#endif
  if (resampling == Resampling::kBicubic) return BlendPixels<0, 4>(grid, weights, in, out);
  BlendPixels<1, 3>(grid, weights, in, out);
}

}  // namespace

void WarpBlended(const Grid& grid, Resampling resampling, const uint8_t* fill, const Picture& in,
                 const Picture& out) {
  Blend(grid, resampling, in, out);
  for (int64_t row = 0; row < out.height; ++row) {
    FillAround(grid.Inside(row, in, out), row, fill, out);
  }
}

}  // namespace feedline::augment
