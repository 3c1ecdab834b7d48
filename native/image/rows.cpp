#include "image/rows.h"

#include <cstring>
#include <stdexcept>
#include <utility>

namespace feedline::image {

void CheckInside(const Region& region, int64_t height, int64_t width) {
  if (region.top < 0 || region.left < 0 || region.bottom > height || region.right > width) {
    throw std::out_of_range("the region is outside the image");
  }
}

void Rows::ReadPlanes(int64_t y, Extent extent, Planes out) {
  for (size_t row = 0; row < extent.rows; ++row) {
    SplitPixels(Row(y + row), 0, {1, extent.width, extent.channels}, out.From(row));
  }
}

ConstPlanes Rows::LendPlanes(int64_t y, Extent extent, Planes spare) {
  ReadPlanes(y, extent, spare);
  return spare.ReadOnly();
}

View View::Channel(int64_t channel) const {
  View plane = *this;
  plane.data += channel * channel_stride;
  plane.channels = 1;
  return plane;
}

View View::Turned(int64_t orientation) const {
  View view = *this;
  if (orientation >= 5) {
    std::swap(view.height, view.width);
    std::swap(view.y_stride, view.x_stride);
  }
  const int64_t flips = (orientation - 1) % 4;
  if (flips == 1 || flips == 2) {
    view.data += (view.width - 1) * view.x_stride;
    view.x_stride = -view.x_stride;
  }
  if (flips == 2 || flips == 3) {
    view.data += (view.height - 1) * view.y_stride;
    view.y_stride = -view.y_stride;
  }
  return view;
}

void ViewRows::Open(const Region& region) {
  CheckInside(region, view_.height, view_.width);
  region_ = region;
}

const uint8_t* ViewRows::Start(int64_t y) const {
  return view_.data + y * view_.y_stride + region_.left * view_.x_stride;
}

// Whether a row is its pixels back to back.
bool ViewRows::IsPacked() const {
  const int64_t bytes = view_.sample_size;
  return view_.x_stride == view_.channels * bytes &&
         (view_.channels == 1 || view_.channel_stride == bytes);
}

void ViewRows::ReadPlanes(int64_t y, Extent extent, Planes out) {
  if (planar()) return CopyPlanes(LendPlanes(y, extent, out), extent, out);
  if (IsPacked()) return SplitPixels(Start(y), view_.y_stride, extent, out);
  const ptrdiff_t last = view_.channels - 1, step = view_.x_stride;
  if (step == view_.channels && view_.channel_stride == -1) {
    // The pixels are packed with their channels reversed, as BGR is made from RGB.
    const Planes reversed{out.At(0, last), out.row_stride, -out.plane_stride};
    return SplitPixels(Start(y) - last, view_.y_stride, extent, reversed);
  }
  for (size_t row = 0; row < extent.rows; ++row) {
    for (ptrdiff_t c = 0; c <= last; ++c) {
      const uint8_t* levels = Start(y + row) + c * view_.channel_stride;
      uint8_t* plane = out.At(row, c);
#pragma GCC unroll 4
      for (ptrdiff_t x = 0, width = extent.width; x < width; ++x) plane[x] = levels[x * step];
    }
  }
}

ConstPlanes ViewRows::LendPlanes(int64_t y, Extent extent, Planes spare) {
  if (!planar()) return Rows::LendPlanes(y, extent, spare);
  return {Start(y), view_.y_stride, view_.channel_stride};
}

// The rows below are the slack, if nothing lies between them.
size_t ViewRows::SlackAfter(int64_t y) const {
  if (!planar() || view_.y_stride != view_.width) return 0;
  return (view_.height - y) * view_.width - region_.right;
}

const uint8_t* ViewRows::Row(int64_t y) {
  const View view = view_;
  const uint8_t* source = Start(y);
  const int64_t width = region_.right - region_.left, bytes = view.sample_size;
  // A row needs no copy if the image's own memory goes on far enough to be its slack.
  const bool dense = IsPacked() && view.y_stride == view.width * view.x_stride;
  const int64_t beyond = (view.height - y) * view.y_stride - region_.right * view.x_stride;
  const bool aligned =
      view.sample == Sample::kOpaque || (reinterpret_cast<uintptr_t>(source) & (bytes - 1)) == 0;
  if (dense && aligned && beyond >= static_cast<int64_t>(kRowSlack)) return source;
  row_.resize(width * view.channels * bytes + kRowSlack);
  uint8_t* const row = row_.data();
  if (IsPacked()) {
    std::memcpy(row, source, width * view.x_stride);
    return row;
  }
  WithSize(bytes, [=](auto size) {
    for (int64_t c = 0; c < view.channels; ++c) {
#pragma GCC unroll 4
      for (int64_t x = 0; x < width; ++x) {
        std::memcpy(row + (x * view.channels + c) * size,
                    source + x * view.x_stride + c * view.channel_stride, size);
      }
    }
  });
  return row;
}

}  // namespace feedline::image
