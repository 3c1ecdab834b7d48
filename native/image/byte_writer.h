// Puts planes of 8-bit levels into the output: normalised, in its layout and of its type.
#pragma once

#include "image/plan.h"
#include "image/planes.h"
#include "image/scratch.h"

namespace feedline::image {

// An object serves one image after another, so that its memory is used again.
class ByteWriter {
 public:
  // `out` is the place of the image's first pixel in the canvas. `format` must outlive the writing.
  void Start(const Plan& plan, const Format& format, uint8_t* out);
  // Writes the next rows. It reads nothing outside them.
  void Write(ConstPlanes in, size_t rows);

  size_t bytes() const { return pixels_.bytes() + floats_.bytes() + affine_.bytes(); }

 private:
  template <typename Factor>
  void Convert(ConstPlanes in, size_t rows, size_t size, Factor scale, Factor bias, Planes out);

  const Format* format_ = nullptr;
  size_t width_ = 0;
  bool planar_ = false;
  Planes out_{};
  const float *scales_ = nullptr, *biases_ = nullptr;  // for each value of an interleaved row
  Scratch<uint8_t> pixels_;
  Scratch<float> floats_, affine_;
};

}  // namespace feedline::image
