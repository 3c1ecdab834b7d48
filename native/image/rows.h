// Images as a sequence of rows, so that a decoder never has to hold more than a strip.
#pragma once

#include <type_traits>

#include "image/plan.h"

namespace feedline::image {

struct Region {
  int64_t top, bottom, left, right;
};

// Vector code may read this many bytes past the end of a row.
constexpr size_t kRowSlack = 16;

class Rows {
 public:
  virtual ~Rows() = default;
  virtual Sample sample() const = 0;
  // Throws if the region is not inside the image.
  virtual void Open(const Region& region) = 0;
  // The region's part of row y, channels interleaved, valid until the next call. y never falls.
  virtual const uint8_t* Row(int64_t y) = 0;
};

// Pixels in memory. Strides are in bytes, and may be negative or zero.
struct View {
  const uint8_t* data;
  Sample sample;
  size_t sample_size;
  int64_t height, width, channels;
  int64_t y_stride, x_stride, channel_stride;

  View Channel(int64_t channel) const;
  // The image as it is meant to be seen, given its EXIF orientation.
  View Turned(int64_t orientation) const;
};

class ViewRows final : public Rows {
 public:
  explicit ViewRows(const View& view) : view_(view) {}
  Sample sample() const override { return view_.sample; }
  void Open(const Region& region) override;
  const uint8_t* Row(int64_t y) override;

 private:
  View view_;
  Region region_{};
  std::vector<uint8_t> row_;
};

void CheckInside(const Region& region, int64_t height, int64_t width);

// Calls `body` with `size`, as a constant for the common sizes so that copies become moves.
template <typename Body>
void WithSize(size_t size, Body body) {
  switch (size) {
    case 1:
      return body(std::integral_constant<size_t, 1>());
    case 2:
      return body(std::integral_constant<size_t, 2>());
    case 3:
      return body(std::integral_constant<size_t, 3>());
    case 4:
      return body(std::integral_constant<size_t, 4>());
    default:
      return body(size);
  }
}

}  // namespace feedline::image
