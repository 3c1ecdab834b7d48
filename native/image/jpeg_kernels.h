// From a JPEG's coefficients to its pixels, with exactly the results of libjpeg: its two inverse
// DCTs in integers, its two ways to upsample, and its conversion from YCbCr.
#pragma once

#include "image/scan.h"

namespace feedline::image {

// The inverse DCT takes this many blocks at a time, at most.
constexpr size_t kBlockGroup = 4;

// The functions on rows read and write up to a multiple of 64 pixels.
struct JpegKernels {
  // Turns blocks that lie side by side into 8 rows of samples, and zeroes them. It goes on to the
  // end of a group. It returns false for values so large that libjpeg's result depends on how
  // its arithmetic overflows. With the fast DCT, sharp black and white patterns have those.
  using Invert = bool (*)(Block* blocks, size_t count, const uint16_t* factors, uint8_t* out,
                          size_t stride);
  // The factors are the quantizers.
  Invert invert;
  // The factors are the quantizers times the scales that this transform leaves out.
  Invert invert_fast;
  // Doubles the width of a row. The sample before the first and the one after the last are read.
  // `far` is the row on the other side if the height is doubled too, and otherwise null.
  void (*widen)(const uint8_t* near, const uint8_t* far, size_t samples, uint8_t* out);
  // Doubles it by giving each sample twice.
  void (*repeat)(const uint8_t* in, size_t samples, uint8_t* out);
  void (*to_rgb)(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, size_t width,
                 uint8_t* red, uint8_t* green, uint8_t* blue);
};

#if defined(__x86_64__)
extern const JpegKernels kJpegKernelsAvx2, kJpegKernelsAvx512;
#endif

}  // namespace feedline::image
