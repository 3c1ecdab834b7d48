#include "augment/warp.h"

#include <cstring>
#include <limits>
#include <type_traits>

#include "augment/warp_blend.h"
#include "augment/warp_grid.h"
#include "augment/warp_nearest.h"

namespace feedline::augment {
namespace {

// Whether every pixel of the result is read at the centre of one in the source.
bool HitsCentres(Step step) {
  const auto is_whole = [](double value) { return value == std::floor(value); };
  for (const size_t first : {0, 3}) {
    const double across = step[first], down = step[first + 1];
    const double origin = step[first + 2] + (across + down - 1) / 2;
    if (!is_whole(across) || !is_whole(down) || !is_whole(origin)) return false;
  }
  return true;
}

// The value at `share` of the way from pixel `left` to the next. `read` gives a pixel's value.
template <typename Read>
double Interpolate(Resampling resampling, int64_t left, double share, Read read) {
  const double near = read(left);
  // Pixels without weight are not read, so that a NaN among them does not spread.
  if (share == 0) return near;
  const double far = read(left + 1);
  if (resampling == Resampling::kBilinear) return near + (far - near) * share;
  // The cubic has these slopes at the two pixels.
  const double first = far - read(left - 1), second = read(left + 2) - near, rise = far - near;
  const double square = 3 * rise - 2 * first - second, cube = first + second - 2 * rise;
  return near + share * (first + share * (square + share * cube));
}

template <typename Value>
Value Stored(double value) {
  if constexpr (std::is_integral_v<Value>) {
    // Pillow cuts off the fraction of an 8-bit level.
    if (sizeof(Value) > 1) value += 0.5;
    value = std::clamp<double>(value, 0, std::numeric_limits<Value>::max());
  }
  return static_cast<Value>(value);
}

template <typename Value>
void WarpInDoubles(Step step, Resampling resampling, const uint8_t* fill, const Picture& in,
                   const Picture& out) {
  for (int64_t channel = 0; channel < in.channels; ++channel) {
    const Value* plane = in.plane<Value>(channel);
    Value* to = out.plane<Value>(channel);
    for (int64_t row = 0; row < out.height; ++row) {
      for (int64_t column = 0; column < out.width; ++column, ++to) {
        const SourcePoint point(step, column, row);
        if (!point.IsIn(in)) {
          std::memcpy(to, fill + channel * sizeof(Value), sizeof(Value));
          continue;
        }
        const int64_t left = static_cast<int64_t>(point.x + 0.5) - 1;
        const int64_t top = static_cast<int64_t>(point.y + 0.5) - 1;
        *to = Stored<Value>(Interpolate(resampling, top, point.y - 0.5 - top, [&](int64_t y) {
          const Value* line = plane + std::clamp<int64_t>(y, 0, in.height - 1) * in.width;
          return Interpolate(resampling, left, point.x - 0.5 - left, [&](int64_t x) -> double {
            return line[std::clamp<int64_t>(x, 0, in.width - 1)];
          });
        }));
      }
    }
  }
}

}  // namespace

void Warp(Step step, const uint8_t* fill, const Picture& in, const Picture& out) {
  const auto resampling = static_cast<Resampling>(static_cast<int>(step[6]));
  if (resampling == Resampling::kNearest || HitsCentres(step)) {
    WarpNearest(step, fill, in, out);
  } else if (in.sample == Sample::kFloat32) {
    WarpInDoubles<float>(step, resampling, fill, in, out);
  } else if (in.sample == Sample::kUint16) {
    WarpInDoubles<uint16_t>(step, resampling, fill, in, out);
  } else if (const auto grid = Grid::Of(step, kGridBits, kGridLimit, out)) {
    WarpBlended(*grid, resampling, fill, in, out);
  } else {
    WarpInDoubles<uint8_t>(step, resampling, fill, in, out);
  }
}

}  // namespace feedline::augment
