// JPEG through libjpeg-turbo, decoding only the region that a plan needs.
#pragma once

#include <stdexcept>

#include "common/span.h"
#include "image/plan.h"

namespace feedline::image {

struct JpegOptions {
  bool fast_dct;
  bool fancy_upsampling;
  bool bgr;
  bool own_entropy_decoder;  // and, where it can follow, DirectRows
};

// Each scan of a progressive file is a pass over the whole image, and may take only a few bytes.
constexpr int64_t kMostScans = 500;

enum class Fault { kCutShort, kDamaged, kTooManyScans };

struct JpegError : std::runtime_error {
  JpegError(Fault kind, const char* detail) : std::runtime_error(detail), fault(kind) {}
  Fault fault;
};

// Stands for a library that does not state a version. It is taken to have every known fault.
constexpr int kUnknownJpegVersion = -1;

// The version of the libjpeg-turbo that is loaded, as 2001005 for 2.1.5. It is 0 if there is none,
// or if it is too old to use.
int JpegLibraryVersion();

// `format` has 1 or 3 channels, and the plan has been checked against `out`.
void RenderJpeg(Bytes data, const JpegOptions& options, const Plan& plan, const Format& format,
                uint8_t* out);

}  // namespace feedline::image
