// What a JPEG's markers say, without decoding it.
#pragma once

#include "common/span.h"

namespace feedline::image {

struct JpegHeader {
  int64_t height = 0, width = 0, components = 0;
  int64_t precision = 0;    // bits in a sample
  int64_t process = 0;      // n, of the marker SOFn
  int64_t orientation = 1;  // from EXIF
};

// All sizes are 0 unless `data` is a JPEG with a frame header.
JpegHeader ReadJpegHeader(Bytes data);

struct JpegOutline {
  bool complete = false;  // whether the end marker is there
  int64_t scans = 0;
};

JpegOutline ReadJpegOutline(Bytes data);

}  // namespace feedline::image
