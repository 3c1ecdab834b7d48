// Rows of 8-bit images with a plane for each channel, and ways to rearrange them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

constexpr size_t RoundUp(size_t size, size_t step) { return (size + step - 1) / step * step; }

template <typename Byte>
struct PlanesOf {
  Byte* data;
  ptrdiff_t row_stride, plane_stride;

  Byte* At(ptrdiff_t row, ptrdiff_t channel) const {
    return data + row * row_stride + channel * plane_stride;
  }
  PlanesOf From(ptrdiff_t row) const { return {At(row, 0), row_stride, plane_stride}; }
  PlanesOf<const Byte> ReadOnly() const { return {data, row_stride, plane_stride}; }
};

using Planes = PlanesOf<uint8_t>;
using ConstPlanes = PlanesOf<const uint8_t>;

struct Extent {
  size_t rows, width, channels;
};

// None of these touches a byte outside the rows.
void SplitPixels(const uint8_t* in, ptrdiff_t in_stride, Extent extent, Planes out);
void JoinPixels(ConstPlanes in, Extent extent, uint8_t* out, ptrdiff_t out_stride);
void CopyPlanes(ConstPlanes in, Extent extent, Planes out);
void MirrorPlanes(ConstPlanes in, Extent extent, Planes out);

}  // namespace feedline::image
