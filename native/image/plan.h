// What to make of one image. For how these are worked out, see feedline/image/_geometry.py.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::image {

// Pixels [start, start + length) are resized to `resized`; [offset, offset + size) of that is kept.
struct Axis {
  int64_t start, length, resized, offset, size;
};

struct Plan {
  Axis y, x;
  int64_t mirror;
  int64_t canvas_height, canvas_width;  // the output
  int64_t shrink;                       // a JPEG is decoded at 1 / shrink of its size
  int64_t orientation;                  // the EXIF turn to make first; 1 for none
  int64_t top, left;                    // where in the output the pixels go

  bool Resizes() const { return y.length != y.resized || x.length != x.resized; }
};

// kBilinear is TensorFlow's. The others are Pillow's, whose bilinear is kAntialias.
enum class Filter { kNearest, kBilinear, kAntialias, kBicubic, kLanczos };

// kOpaque is any other type: it can be moved, but not computed with.
enum class Sample { kUint8, kUint16, kFloat16, kFloat32, kOpaque };

// What is the same for all images of a batch.
struct Format {
  Filter filter;
  Sample sample;
  size_t sample_size;
  size_t channels;
  bool planar;
  std::vector<float> scale, bias;  // for each channel; empty to leave values as they are
};

}  // namespace feedline::image
