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

}  // namespace

bool DirectRows::IsAvailable() { return FindKernels() != nullptr; }

DirectRows::DirectRows(const JpegFrame& frame, ScanDecoder& scan, size_t channels, bool bgr)
    : frame_(frame),
      kernels_(*FindKernels()),
      scan_(scan),
      channels_(channels),
      bgr_(bgr),
      colored_(frame.components == 3 && channels == 3),
      unit_width_(8 * frame.luma_across),
      unit_height_(8 * frame.luma_down),
      units_per_row_((frame.width + unit_width_ - 1) / unit_width_) {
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
  // Upsampling reads the chroma of the pixels around the region.
  const int64_t beside = colored_ ? frame_.luma_across - 1 : 0;
  const int64_t above = colored_ ? frame_.luma_down - 1 : 0;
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
  bool sound = true;
  for (int row = 0; row < frame_.luma_down; ++row) {
    uint8_t* out = Samples(0, next_row_ * unit_height_ + 8 * row) + column * unit_width_;
    sound &= kernels_.invert(blocks_[row], units * frame_.luma_across, frame_.quantizers[0], out,
                             stride_);
  }
  for (int c = 1; colored_ && c < 3; ++c) {
    sound &= kernels_.invert(blocks_[1 + c], units, frame_.quantizers[c],
                             Samples(c, 8 * next_row_) + 8 * column, stride_);
  }
  if (!sound) throw StartOver();
}

void DirectRows::DecodeUnitRow() {
  PassOver(first_column_);
  for (int64_t column = 0; column < columns_; column += kBatch) {
    DecodeBatch(column, std::min(kBatch, columns_ - column));
  }
  PassOver(units_per_row_ - first_column_ - columns_);
  if (colored_ && frame_.luma_across == 2) {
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
    far = Samples(component, std::clamp<int64_t>(y % 2 ? y + 1 : y - 1, 0, height() - 1) / 2);
  }
  uint8_t* out = upsampled_ + (component - 1) * stride_;
  if (frame_.luma_across == 2) {
    kernels_.widen(near + left / 2, far ? far + left / 2 : nullptr, (right + 1) / 2 - left / 2,
                   out);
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
  const bool looks_ahead = colored_ && frame_.luma_down == 2;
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
