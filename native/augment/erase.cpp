#include "augment/erase.h"

#include <cstring>
#include <vector>

#include "augment/noise.h"
#include "image/kernels.h"

namespace feedline::augment {
namespace {

Erasure ErasureOf(Step step) { return static_cast<Erasure>(static_cast<int>(step[4])); }

void Store(const float* line, size_t size, Sample sample, uint8_t* out) {
  if (sample == Sample::kFloat32) {
    std::memcpy(out, line, size * sizeof(float));
  } else {
    image::Narrow(line, size, sample, out);
  }
}

// The value of each channel, for a box of one colour.
std::vector<float> Color(Step step, size_t channels) {
  std::vector<float> color(channels + kNoiseSlack);
  if (ErasureOf(step) == Erasure::kNoisePerChannel) {
    Noise(static_cast<uint64_t>(step[5]), 0).Draw(0, 1, channels, color.data());
  } else {
    for (size_t c = 0; c < channels; ++c) color[c] = static_cast<float>(step.fill(c));
  }
  return color;
}

}  // namespace

void Erase(Step step, const image::Plan& plan, const image::Format& format, uint8_t* out) {
  const size_t top = plan.top + static_cast<size_t>(step[0]);
  const size_t left = plan.left + static_cast<size_t>(step[1]);
  const size_t height = static_cast<size_t>(step[2]), width = static_cast<size_t>(step[3]);
  if (height == 0 || width == 0) return;
  const size_t planes = format.planar ? format.channels : 1;
  const size_t interleaved = format.channels / planes, size = width * interleaved;
  const size_t pixel_bytes = interleaved * format.sample_size;
  const size_t row_bytes = plan.canvas_width * pixel_bytes;
  const bool is_noise = ErasureOf(step) == Erasure::kNoise;
  const std::vector<float> color = Color(step, format.channels);
  std::vector<float> line(size + kNoiseSlack);

  for (size_t plane = 0; plane < planes; ++plane) {
    uint8_t* const corner =
        out + (plane * plan.canvas_height + top) * row_bytes + left * pixel_bytes;
    if (is_noise) {
      for (size_t y = 0; y < height; ++y) {
        // A draw's place is that of its value in an interleaved row, whichever the layout is.
        Noise(static_cast<uint64_t>(step[5]), y).Draw(plane, planes, size, line.data());
        Store(line.data(), size, format.sample, corner + y * row_bytes);
      }
      continue;
    }
    for (size_t c = 0; c < interleaved; ++c) {
      for (size_t i = c; i < size; i += interleaved) line[i] = color[plane + c];
    }
    Store(line.data(), size, format.sample, corner);
    for (size_t y = 1; y < height; ++y) {
      std::memcpy(corner + y * row_bytes, corner, width * pixel_bytes);
    }
  }
}

}  // namespace feedline::augment
