// Where the pixels of a warp's result are read, in fixed point.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

constexpr int kGridBits = 24;
constexpr int64_t kGridPixel = int64_t{1} << kGridBits;

// The columns from `begin` up to `end`.
struct Run {
  int64_t begin, end;
};

// One coordinate in the source, for each pixel of the result.
struct GridAxis {
  int64_t origin, per_column, per_row;

  int64_t at(int64_t column, int64_t row) const {
    return origin + column * per_column + row * per_row;
  }

  // The part of a run in this row whose coordinates lie in a side of this many pixels.
  Run Inside(Run run, int64_t row, int64_t side) const {
    const int64_t last = side * kGridPixel - 1, step = std::abs(per_column);
    const int64_t start = per_column < 0 ? last - at(0, row) : at(0, row);
    if (start > last || (step == 0 && start < 0)) return {0, 0};
    const auto steps = [=](int64_t way) {
      return step == kGridPixel ? way >> kGridBits : way / step;
    };
    if (start < 0) run.begin = std::max(run.begin, steps(step - 1 - start));
    if (start + (run.end - 1) * step > last && step != 0) run.end = steps(last - start) + 1;
    return run.begin < run.end ? run : Run{0, 0};
  }
};

// Integers give the same places in any order of work, so all kernels agree.
struct Grid {
  GridAxis x, y;

  // Rounds the matrix to this many bits. There is no grid if it reaches `limit` pixels or more.
  static std::optional<Grid> Of(Step step, int bits, double limit, const Picture& out) {
    Grid grid;
    const double scale = int64_t{1} << bits;
    const auto fixed = [=](double value) {
      return static_cast<int64_t>(std::floor(value * scale + 0.5)) * (kGridPixel >> bits);
    };
    for (const size_t first : {0, 3}) {
      const double across = step[first], down = step[first + 1], shift = step[first + 2];
      for (const int64_t column : {int64_t{0}, out.width}) {
        for (const int64_t row : {int64_t{0}, out.height}) {
          if (!(std::abs(column * across + row * down + shift) < limit)) return std::nullopt;
        }
      }
      (first == 0 ? grid.x : grid.y) = {fixed(shift + across * 0.5 + down * 0.5), fixed(across),
                                        fixed(down)};
    }
    return grid;
  }

  // The pixels of a row of `out` that are read from within `in`.
  Run Inside(int64_t row, const Picture& in, const Picture& out) const {
    return y.Inside(x.Inside({0, out.width}, row, in.width), row, in.height);
  }

  // Whether each row of the result is a row of the source, moved along.
  bool ShiftsRows() const { return x.per_column == kGridPixel && y.per_column == 0; }
};

// Fills what a run leaves of a row, in a picture of one byte a sample.
inline void FillAround(Run run, int64_t row, const uint8_t* fill, const Picture& out) {
  for (int64_t channel = 0; channel < out.channels; ++channel) {
    uint8_t* line = out.plane(channel) + row * out.width;
    if (run.begin > 0) std::memset(line, fill[channel], run.begin);
    if (run.end < out.width) std::memset(line + run.end, fill[channel], out.width - run.end);
  }
}

// A grid that reaches less far than this, in pixels, cannot overflow.
constexpr double kGridLimit = 0x1p30;

// The point of the source that a pixel of the result shows. It may be infinite or not a number.
struct SourcePoint {
  double x, y;

  SourcePoint(Step step, int64_t column, int64_t row)
      : x(step[0] * (column + 0.5) + step[1] * (row + 0.5) + step[2]),
        y(step[3] * (column + 0.5) + step[4] * (row + 0.5) + step[5]) {}

  bool IsIn(const Picture& in) const { return 0 <= x && x < in.width && 0 <= y && y < in.height; }
};

}  // namespace feedline::augment
