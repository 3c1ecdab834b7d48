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
  bool own_entropy_decoder;
};

// Each scan of a progressive file is a pass over the whole image, and may take only a few bytes.
constexpr int64_t kMostScans = 500;

enum class Fault { kCutShort, kDamaged, kTooManyScans };

struct JpegError : std::runtime_error {
  JpegError(Fault kind, const char* detail) : std::runtime_error(detail), fault(kind) {}
  Fault fault;
};

// The version of libjpeg-turbo as 2001005 for 2.1.5, or 0 in a build without it.
int JpegLibraryVersion();

// `format` has 1 or 3 channels, and the plan has been checked against `out`.
void RenderJpeg(Bytes data, const JpegOptions& options, const Plan& plan, const Format& format,
                uint8_t* out);

}  // namespace feedline::image
