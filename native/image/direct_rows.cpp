#include "image/direct_rows.h"

#include <algorithm>

#include "image/dispatch.h"

namespace feedline::image {
namespace {

const JpegKernels* FindKernels() {
#if defined(__x86_64__)
  if (HasVectors()) return HasAvx512() ? &kJpegKernelsAvx512 : &kJpegKernelsAvx2;
#endif
  return nullptr;
}

// What the fast DCT leaves out of each coefficient, with 14 bits after the point.
constexpr auto MakeFastScales() {
  // sqrt(2) cos(k pi / 16), but 1 for k = 0.
  constexpr double kScales[] = {1, 1.387039845, 1.306562965, 1.175875602,
                                1, 0.785694958, 0.541196100, 0.275899379};
  std::array<uint32_t, 64> scales{};
  for (int i = 0; i < 64; ++i) {
    scales[i] = static_cast<uint32_t>(kScales[i / 8] * kScales[i % 8] * (1 << 14) + 0.5);
  }
  return scales;
}

constexpr std::array<uint32_t, 64> kFastScales = MakeFastScales();

}  // namespace

bool DirectRows::IsAvailable() { return FindKernels() != nullptr; }

DirectRows::DirectRows(const JpegFrame& frame, ScanDecoder& scan, size_t channels, bool bgr)
    : frame_(frame),
      kernels_(*FindKernels()),
      scan_(scan),
      channels_(channels),
      bgr_(bgr),
      colored_(frame.components == 3 && channels == 3),
      smooth_(colored_ && frame.smooth),
      unit_width_(8 * frame.luma_across),
      unit_height_(8 * frame.luma_down),
      units_per_row_((frame.width + unit_width_ - 1) / unit_width_) {
  for (int c = 0; c < frame.components; ++c) {
    for (int i = 0; i < 64; ++i) {
      const uint32_t quantizer = frame.quantizers[c][i];
      // The fast DCT works with two bits after the point.
      factors_[c][i] = frame.fast_dct ? (quantizer * kFastScales[i] + (1 << 11)) >> 12 : quantizer;
    }
  }
  for (int64_t unit = 0; unit < kBatch; ++unit) {
    Block** place = places_[unit];
    for (int row = 0; row < frame.luma_down; ++row) {
      for (int i = 0; i < frame.luma_across; ++i) {
        *place++ = &blocks_[row][unit * frame.luma_across + i];
      }
    }
    *place++ = &blocks_[2][unit];
    *place = &blocks_[3][unit];
  }
}

void DirectRows::Open(const Region& region) {
  CheckInside(region, height(), width());
  region_ = region;
  // Smooth upsampling reads the chroma of the pixels around the region.
  const int64_t beside = smooth_ ? frame_.luma_across - 1 : 0;
  const int64_t above = smooth_ ? frame_.luma_down - 1 : 0;
  first_column_ = std::max<int64_t>(region.left - beside, 0) / unit_width_;
  columns_ = (std::min(region.right + beside, width()) - 1) / unit_width_ + 1 - first_column_;
  next_row_ = std::max<int64_t>(region.top - above, 0) / unit_height_;
  // An odd number of cache lines spreads the rows over the cache. The last line is slack.
  stride_ = (RoundUp(columns_ * unit_width_, kPlaneRowStep) + kPlaneRowStep) | kPlaneRowStep;
  const size_t held = (colored_ ? 3 : 1) * kHeldRows;
  samples_ = memory_.Reserve((1 + held + 2 + 3 + 3) * stride_) + stride_;
  upsampled_ = samples_ + held * stride_;
  planes_ = upsampled_ + 2 * stride_;
  pixels_ = planes_ + 3 * stride_;
  PassOver(next_row_ * units_per_row_);
}

// The row begins at the first unit that is kept.
uint8_t* DirectRows::Samples(int component, int64_t row) const {
  return samples_ + (component * kHeldRows + (row & (kHeldRows - 1))) * stride_;
}

void DirectRows::PassOver(int64_t units) {
  for (int64_t i = 0; i < units; ++i) {
    if (!scan_.Next(nullptr)) throw StartOver();
  }
}

void DirectRows::DecodeBatch(int64_t column, int64_t units) {
  for (int64_t unit = 0; unit < units; ++unit) {
    if (!scan_.Next(places_[unit])) throw StartOver();
  }
  const JpegKernels::Invert invert = frame_.fast_dct ? kernels_.invert_fast : kernels_.invert;
  bool sound = true;
  for (int row = 0; row < frame_.luma_down; ++row) {
    uint8_t* out = Samples(0, next_row_ * unit_height_ + 8 * row) + column * unit_width_;
    sound &= invert(blocks_[row], units * frame_.luma_across, factors_[0], out, stride_);
  }
  for (int c = 1; colored_ && c < 3; ++c) {
    sound &=
        invert(blocks_[1 + c], units, factors_[c], Samples(c, 8 * next_row_) + 8 * column, stride_);
  }
  if (!sound) throw Overflow();
}

void DirectRows::DecodeUnitRow() {
  PassOver(first_column_);
  for (int64_t column = 0; column < columns_; column += kBatch) {
    DecodeBatch(column, std::min(kBatch, columns_ - column));
  }
  PassOver(units_per_row_ - first_column_ - columns_);
  if (smooth_ && frame_.luma_across == 2) {
    // At the picture's edges a sample is its own neighbour.
    const int64_t end = std::min((width() + 1) / 2 - 8 * first_column_, 8 * columns_);
    for (int c = 1; c < 3; ++c) {
      for (int row = 0; row < 8; ++row) {
        uint8_t* samples = Samples(c, 8 * next_row_ + row);
        samples[-1] = samples[0];
        samples[end] = samples[end - 1];
      }
    }
  }
  ++next_row_;
}

// The region's part of row y, at full resolution.
const uint8_t* DirectRows::Chroma(int component, int64_t y) {
  const int64_t left = region_.left - first_column_ * unit_width_;
  const int64_t right = left + region_.right - region_.left;
  const uint8_t *near = Samples(component, y), *far = nullptr;
  if (frame_.luma_down == 2) {
    near = Samples(component, y / 2);
    const int64_t other = std::clamp<int64_t>(y % 2 ? y + 1 : y - 1, 0, height() - 1);
    if (smooth_) far = Samples(component, other / 2);
  }
  uint8_t* out = upsampled_ + (component - 1) * stride_;
  if (frame_.luma_across == 2) {
    const size_t samples = (right + 1) / 2 - left / 2;
    if (smooth_) {
      kernels_.widen(near + left / 2, far ? far + left / 2 : nullptr, samples, out);
    } else {
      kernels_.repeat(near + left / 2, samples, out);
    }
    return out + left % 2;
  }
  if (far == nullptr) return near + left;
  Vectorized([=, rounding = static_cast<uint8_t>(1 + y % 2)]() FEEDLINE_INLINE {
    for (int64_t x = left; x < right; ++x) out[x] = (3 * near[x] + far[x] + rounding) >> 2;
  });
  return out + left;
}

void DirectRows::ReadPlanes(int64_t y, Extent extent, Planes out) {
  // libjpeg looks ahead for a pair of rows at once. Going as far, we meet the same damage.
  const bool looks_ahead = smooth_ && frame_.luma_down == 2;
  for (size_t row = 0; row < extent.rows; ++row, ++y) {
    const int64_t last = std::min(looks_ahead ? y + 2 : y, height() - 1);
    while (next_row_ * unit_height_ <= last) DecodeUnitRow();
    const uint8_t* luma = Samples(0, y) + region_.left - first_column_ * unit_width_;
    if (colored_) {
      kernels_.to_rgb(luma, Chroma(1, y), Chroma(2, y), extent.width, out.At(row, bgr_ ? 2 : 0),
                      out.At(row, 1), out.At(row, bgr_ ? 0 : 2));
    } else {
      CopyPlanes({luma, 0, 0}, {1, extent.width, channels_}, out.From(row));
    }
  }
}

const uint8_t* DirectRows::Row(int64_t y) {
  const Extent extent{1, static_cast<size_t>(region_.right - region_.left), channels_};
  const Planes planes{planes_, 0, static_cast<ptrdiff_t>(stride_)};
  ReadPlanes(y, extent, planes);
  if (channels_ == 1) return planes_;
  JoinPixels(planes.ReadOnly(), extent, pixels_, 0);
  return pixels_;
}

}  // namespace feedline::image
