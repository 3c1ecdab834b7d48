// The loops over one row of floats. Every level of vector code gives the same bits.
#pragma once

#include "image/taps.h"

namespace feedline::image {

// The horizontal passes may write this many values past the end of their output.
constexpr size_t kLineSlack = 8;

// Horizontal passes, from a source row to `taps.size() * channels` values.
void LerpAcross(Sample sample, const uint8_t* row, const Taps& taps, size_t channels, float* out);
void FilterAcross(Sample sample, const uint8_t* row, const Taps& taps, size_t channels, float* out);
void Widen(Sample sample, const uint8_t* row, size_t size, float* out);

// The last step of every vertical pass: `value * scale[i] + bias[i]`.
struct Affine {
  const float* scale;
  const float* bias;
  size_t size;
};

// Vertical passes, from the results of horizontal ones.
void CopyDown(const float* line, Affine affine, float* out);
void LerpDown(const float* upper, const float* lower, float share, Affine affine, float* out);
// This one leaves the last step to CopyDown.
void FilterDown(const float* const* lines, const float* weights, size_t count, size_t size,
                float* out);
// Keeps the overshoot of a filter with negative weights inside the range of 16-bit levels.
void ClampToWords(float* line, size_t size);

// Splits interleaved channels into planes that lie `plane_stride` values apart.
void Deinterleave(const float* line, size_t width, size_t channels, size_t plane_stride,
                  float* out);
// Rounds to the nearest value of the type; integers are clamped to their range.
void Narrow(const float* line, size_t size, Sample sample, uint8_t* out);

}  // namespace feedline::image
