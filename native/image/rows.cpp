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
  row_.resize((region.right - region.left) * view_.channels * view_.sample_size + kRowSlack);
}

const uint8_t* ViewRows::Row(int64_t y) {
  const View view = view_;
  const uint8_t* source = view.data + y * view.y_stride + region_.left * view.x_stride;
  const int64_t width = region_.right - region_.left, bytes = view.sample_size;
  uint8_t* const row = row_.data();
  if (view.x_stride == view.channels * bytes &&
      (view.channels == 1 || view.channel_stride == bytes)) {
    std::memcpy(row, source, width * view.x_stride);
    return row;
  }
  WithSize(bytes, [=](auto size) {
    for (int64_t c = 0; c < view.channels; ++c) {
      for (int64_t x = 0; x < width; ++x) {
        std::memcpy(row + (x * view.channels + c) * size,
                    source + x * view.x_stride + c * view.channel_stride, size);
      }
    }
  });
  return row;
}

}  // namespace feedline::image
