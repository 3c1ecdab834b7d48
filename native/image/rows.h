// Images as a sequence of rows, so that a decoder never has to hold more than a strip.
#pragma once

#include <type_traits>

#include "image/plan.h"
#include "image/planes.h"

namespace feedline::image {

struct Region {
  int64_t top, bottom, left, right;
};

// Vector code may read this many bytes past the end of a row.
constexpr size_t kRowSlack = 16;

// Rows::ReadPlanes may write on to a multiple of this many pixels.
constexpr size_t kPlaneRowStep = 64;

class Rows {
 public:
  virtual ~Rows() = default;
  virtual Sample sample() const = 0;
  // Throws if the region is not inside the image.
  virtual void Open(const Region& region) = 0;
  // The region's part of row y, channels interleaved, valid until the next call. y never falls.
  virtual const uint8_t* Row(int64_t y) = 0;

  // The rest is for 8-bit images. `extent` has the region's width.
  // Whether the channels are apart to begin with, so that Row has to interleave them.
  virtual bool planar() const { return false; }
  // Copies rows from y on. This counts as asking for each of them with Row.
  virtual void ReadPlanes(int64_t y, Extent extent, Planes out);
  // The same rows where they lie, or else copied to `spare`.
  virtual ConstPlanes LendPlanes(int64_t y, Extent extent, Planes spare);
  // How many bytes may be read past the end of row y in each plane that is lent.
  virtual size_t SlackAfter(int64_t /*y*/) const { return 0; }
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
  bool planar() const override { return view_.x_stride == static_cast<int64_t>(view_.sample_size); }
  void ReadPlanes(int64_t y, Extent extent, Planes out) override;
  ConstPlanes LendPlanes(int64_t y, Extent extent, Planes spare) override;
  size_t SlackAfter(int64_t y) const override;

 private:
  const uint8_t* Start(int64_t y) const;
  bool IsPacked() const;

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
