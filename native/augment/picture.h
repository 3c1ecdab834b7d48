// The image that the steps work on, between resizing and normalising.
#pragma once

#include <memory>

#include "image/rows.h"

namespace feedline::augment {

using image::Sample;

// Vector code may read and overwrite this many bytes before and after each plane.
constexpr int64_t kPlaneSlack = 64;

// A plane for each channel, whose rows lie back to back. Three channels are red, green and blue.
// White is 255 for kUint8, 65,535 for kUint16 and 1 for kFloat32. Any other type is only moved.
struct Picture {
  uint8_t* data;
  Sample sample;
  size_t sample_size;
  int64_t height, width, channels;
  int64_t plane_stride;  // in bytes; it may be negative

  int64_t pixels() const { return height * width; }

  template <typename Value = uint8_t>
  Value* plane(int64_t channel) const {
    return reinterpret_cast<Value*>(data + channel * plane_stride);
  }

  // The same memory, with the channels in the opposite order.
  Picture Reversed() const {
    return {plane(channels - 1), sample, sample_size, height, width, channels, -plane_stride};
  }
};

// The memory of one picture at a time. A plane takes a whole number of rows, with its slack.
class PictureMemory {
 public:
  Picture Make(Sample sample, size_t sample_size, int64_t height, int64_t width, int64_t channels);

 private:
  std::unique_ptr<uint8_t[]> bytes_;
  size_t size_ = 0;
};

}  // namespace feedline::augment
