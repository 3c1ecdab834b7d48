#include "augment/warp_nearest.h"

#include <cstring>
#include <vector>

#include "image/dispatch.h"

namespace feedline::augment {
namespace {

// Moves samples of `kSize` bytes, or of any size if that is 0.
template <size_t kSize>
class Mover {
 public:
  Mover(const uint8_t* fill, const Picture& in, const Picture& out)
      : fill_(fill), in_(in), out_(out) {}

  // Pillow rounds in three ways, and ties fall as they do there only if each is followed.
  void Move(Step step) const {
    const bool upright = step[1] == 0 && step[3] == 0;
    const bool whole = std::abs(step[0]) == 1 && std::abs(step[4]) == 1 &&
                       step[2] == std::floor(step[2]) && step[5] == std::floor(step[5]);
    if (upright && !whole) return Scale(step);
    if (const auto grid = Grid::Of(step, 16, upright ? kGridLimit : 32768, out_)) {
      return Follow(*grid);
    }
    FillAll();
    for (int64_t row = 0; row < out_.height; ++row) {
      for (int64_t column = 0; column < out_.width; ++column) {
        const SourcePoint point(step, column, row);
        if (!point.IsIn(in_)) continue;
        const int64_t place =
            static_cast<int64_t>(point.y) * in_.width + static_cast<int64_t>(point.x);
        for (int64_t channel = 0; channel < in_.channels; ++channel) {
          Copy(Target(channel, row, column), in_.plane(channel) + place * size(), 1);
        }
      }
    }
  }

 private:
  int64_t size() const { return kSize ? kSize : in_.sample_size; }

  uint8_t* Target(int64_t channel, int64_t row, int64_t column) const {
    return out_.plane(channel) + (row * out_.width + column) * size();
  }

  void Copy(uint8_t* to, const uint8_t* from, int64_t count) const {
    std::memcpy(to, from, count * size());
  }

  void FillAll() const {
    for (int64_t channel = 0; channel < out_.channels; ++channel) {
      uint8_t* plane = out_.plane(channel);
      if (kSize == 1) {
        std::memset(plane, fill_[channel], out_.pixels());
        continue;
      }
      Copy(plane, fill_ + channel * size(), 1);
      for (int64_t done = 1; done < out_.pixels(); done *= 2) {
        Copy(plane + done * size(), plane, std::min(done, out_.pixels() - done));
      }
    }
  }

  // The matrix treats each axis by itself.
  void Scale(Step step) const {
    FillAll();
    std::vector<int64_t> columns;
    int64_t begin = 0;
    double x = step[2] + step[0] * 0.5, y = step[5] + step[4] * 0.5;
    for (int64_t column = 0; column < out_.width; ++column, x += step[0]) {
      if (!(0 <= x && x < in_.width)) continue;
      if (columns.empty()) begin = column;
      columns.push_back(static_cast<int64_t>(x));
    }
    const int64_t count = columns.size();
    if (count == 0) return;
    const auto is_gap = [](int64_t left, int64_t right) { return right != left + 1; };
    const bool adjacent =
        std::adjacent_find(columns.begin(), columns.end(), is_gap) == columns.end();
    for (int64_t row = 0; row < out_.height; ++row, y += step[4]) {
      if (!(0 <= y && y < in_.height)) continue;
      for (int64_t channel = 0; channel < in_.channels; ++channel) {
        const uint8_t* from = in_.plane(channel) + static_cast<int64_t>(y) * in_.width * size();
        uint8_t* to = Target(channel, row, begin);
        if (adjacent) {
          Copy(to, from + columns[0] * size(), count);
        } else {
          for (const int64_t column : columns) Copy(to, from + column * size(), 1), to += size();
        }
      }
    }
  }

  void Follow(const Grid grid) const {
    const bool covers = Covers(grid);
#if defined(__x86_64__)
    if (kSize == 1 && image::HasVectors() && !grid.ShiftsRows()) {
      if (covers && TransposeBytes(grid, in_, out_)) return;
      if (ShuffleBytes(grid, fill_, in_, out_)) return;
    }
#endif
    if (!covers) FillAll();
    const int64_t width = in_.width;
    for (int64_t row = 0; row < out_.height; ++row) {
      const Run run = grid.Inside(row, in_, out_);
      const int64_t count = run.end - run.begin;
      for (int64_t channel = 0; channel < in_.channels && count > 0; ++channel) {
        int64_t x = grid.x.at(run.begin, row), y = grid.y.at(run.begin, row);
        const uint8_t* plane = in_.plane(channel);
        const auto from = [&] {
          return plane + ((y >> kGridBits) * width + (x >> kGridBits)) * size();
        };
        uint8_t* to = Target(channel, row, run.begin);
        if (grid.ShiftsRows()) {
          Copy(to, from(), count);
          continue;
        }
        for (int64_t i = 0; i < count; ++i, x += grid.x.per_column, y += grid.y.per_column) {
          Copy(to + i * size(), from(), 1);
        }
      }
    }
  }

  // Whether no pixel needs the fill.
  bool Covers(const Grid& grid) const {
    const Run top = grid.Inside(0, in_, out_), bottom = grid.Inside(out_.height - 1, in_, out_);
    return top.end - top.begin == out_.width && bottom.end - bottom.begin == out_.width;
  }

  const uint8_t* fill_;
  const Picture in_, out_;
};

}  // namespace

void WarpNearest(Step step, const uint8_t* fill, const Picture& in, const Picture& out) {
  switch (in.sample_size) {
    case 1:
      return Mover<1>(fill, in, out).Move(step);
    case 2:
      return Mover<2>(fill, in, out).Move(step);
    case 4:
      return Mover<4>(fill, in, out).Move(step);
    case 8:
      return Mover<8>(fill, in, out).Move(step);
    default:
      return Mover<0>(fill, in, out).Move(step);
  }
}

}  // namespace feedline::augment
