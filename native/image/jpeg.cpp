#include "image/jpeg.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "image/direct_rows.h"
#include "image/jpeg_layout.h"
#include "image/jpeg_library.h"
#include "image/markers.h"
#include "image/render.h"
#include "image/scan.h"
#include "image/unmarked_end.h"

namespace feedline::image {
namespace {

class JpegRows final : public Rows {
 public:
  // `scan` may be null, to leave everything to libjpeg.
  JpegRows(Bytes data, const JpegOptions& options, int shrink, size_t channels, ScanDecoder* scan)
      : info_(library_.info), data_(data), channels_(channels), bgr_(options.bgr) {
    bool one_scan = false;
    library_.Call([&] {
      jpeg_mem_src(&info_, data.data(), data.size());
      jpeg_read_header(&info_, TRUE);
      one_scan = !jpeg_has_multiple_scans(&info_) && !info_.arith_code;
    });
    // The caller's limits were checked against this header.
    const JpegHeader header = ReadJpegHeader(data);
    if (header.height != info_.image_height || header.width != info_.image_width) {
      throw JpegError(Fault::kDamaged, "its headers give two sizes");
    }
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK
                            : channels == 1           ? JCS_GRAYSCALE
                            : options.bgr             ? JCS_EXT_BGR
                                                      : JCS_EXT_RGB;
    info_.dct_method = options.fast_dct ? JDCT_IFAST : JDCT_ISLOW;
    info_.do_fancy_upsampling = options.fancy_upsampling;
    info_.scale_num = 1;
    info_.scale_denom = shrink;
    if (!one_scan) {
      const JpegOutline outline = ReadJpegOutline(data);
      if (!outline.complete) throw JpegError(Fault::kCutShort, "");
      if (outline.scans > kMostScans) throw JpegError(Fault::kTooManyScans, "");
    }
    const bool ours = one_scan && scan != nullptr;
    // The library is started only in Open if the tables are sound, since it may not be needed.
    if (ours && header.precision == 8 && header.process <= 1 && HasSoundTables(info_)) {
      library_.Call([&] { jpeg_calc_output_dimensions(&info_); });
    } else {
      StartLibrary();
    }
    if (ours && StartScan(info_, *scan)) {
      scan_ = scan;
    } else if (one_scan) {
      lacks_end_ = !ReadJpegOutline(data).complete;
    }
  }

  int64_t height() const { return info_.output_height; }
  int64_t width() const { return info_.output_width; }
  Sample sample() const override { return Sample::kUint8; }

  // The picture, if DirectRows can decode it from the scan in place of this object.
  std::optional<JpegFrame> DirectFrame() const {
    if (scan_ == nullptr || !DirectRows::IsAvailable()) return std::nullopt;
    return OrdinaryFrame(info_);
  }

  void Open(const Region& region) override {
    if (!started_) StartLibrary();
    if (scan_ != nullptr) library_.TakeCoefficientsFrom(*scan_);
    CheckInside(region, height(), width());
    const int block = DCTSIZE / info_.scale_denom;
    const bool alone = info_.num_components == 1;
    const int unit_width = block * (alone ? 1 : info_.max_h_samp_factor);
    const int unit_height = block * info_.max_v_samp_factor;
    // Smooth upsampling treats the edge of a crop as the edge of the image, so keep clear of it.
    int margin =
        info_.do_fancy_upsampling && info_.max_h_samp_factor > 1 ? 3 * info_.max_h_samp_factor : 0;
    // So does the guess, from two blocks each way, at what a progressive file's scans left out.
    if (info_.progressive_mode) margin += 2 * unit_width;
    if (!CanCropColumns()) margin = width();
    JDIMENSION left = std::max<int64_t>(region.left - margin, 0);
    JDIMENSION columns = std::min(region.right + margin, width()) - left;
    const size_t uncropped_bytes = width() * info_.output_components;
    library_.Call([&] { jpeg_crop_scanline(&info_, &left, &columns); });
    if (scan_ != nullptr) {
      scan_->KeepColumns(left / unit_width, (left + columns + unit_width - 1) / unit_width);
    }
    bottom_ = region.bottom;
    skipped_bytes_ = (region.left - left) * info_.output_components;
    region_width_ = region.right - region.left;
    stride_ = (size_t{columns} * info_.output_components + kRowSlack + 63) / 64 * 64;
    // Before 2.1.3, the merged upsampler may write a row of the uncropped width. It fills rows in
    // order, so the excess harms nothing as long as it stays in the buffer.
    strip_.resize(stride_ * kStripRows + uncropped_bytes);
    strip_top_ = region.top / unit_height * unit_height;
    library_.Call([&] { jpeg_skip_scanlines(&info_, strip_top_); });
  }

  const uint8_t* Row(int64_t y) override {
    while (y >= info_.output_scanline) ReadStrip();
    return &strip_[(y - strip_top_) * stride_ + skipped_bytes_];
  }

  // A file may lack only its end marker, or have a trailer in its place. The way to tell is to
  // decode the rest of it.
  void Finish() {
    if (!lacks_end_) return;
    bottom_ = height();
    Row(bottom_ - 1);
    // A download that stops in a file of its final size leaves zeros, which are valid codes.
    if (!info_.unread_marker && info_.src->bytes_in_buffer > kMostUnreadBytes &&
        FindUnmarkedEnd(data_) == 0) {
      throw JpegError(Fault::kCutShort, "");
    }
  }

 private:
  static constexpr int kStripRows = 8;
  static constexpr size_t kMostUnreadBytes = 2;

  // Before 3.0, a scaled crop upsamples only half of each row for 4x2, 2x4 and 4x4 sampling.
  bool CanCropColumns() const {
    return info_.scale_denom == 1 || info_.max_h_samp_factor * info_.max_v_samp_factor < 8 ||
           JpegLibraryVersion() >= 3000000;
  }

  void StartLibrary() {
    library_.Call([&] { jpeg_start_decompress(&info_); });
    started_ = true;
  }

  void ReadStrip() {
    strip_top_ = info_.output_scanline;
    const int count = static_cast<int>(std::min<int64_t>(kStripRows, bottom_ - strip_top_));
    JSAMPROW rows[kStripRows];
    for (int i = 0; i < count; ++i) rows[i] = &strip_[i * stride_];
    library_.Call([&] {
      for (int done = 0; done < count;) {
        done += jpeg_read_scanlines(&info_, rows + done, count - done);
      }
    });
    if (info_.out_color_space == JCS_CMYK) {
      for (int i = 0; i < count; ++i) ConvertInks(rows[i] + skipped_bytes_);
    }
  }

  // In place, as TensorFlow does it. Adobe's files store the inks inverted.
  void ConvertInks(uint8_t* row) const {
    const int flip = info_.saw_Adobe_marker ? 0 : 255;
    for (size_t x = 0; x < region_width_; ++x) {
      const int black = row[4 * x + 3] ^ flip;
      int rgb[3];
      for (int c = 0; c < 3; ++c) rgb[c] = (row[4 * x + c] ^ flip) * black / 255;
      if (channels_ == 1) {
        row[x] = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16;
      } else {
        for (int c = 0; c < 3; ++c) row[3 * x + c] = rgb[bgr_ ? 2 - c : c];
      }
    }
  }

  Library library_;
  jpeg_decompress_struct& info_;
  const Bytes data_;
  const size_t channels_;
  const bool bgr_;
  ScanDecoder* scan_ = nullptr;
  bool started_ = false, lacks_end_ = false;
  int64_t strip_top_ = 0, bottom_ = 0;
  size_t stride_ = 0, skipped_bytes_ = 0, region_width_ = 0;
  std::vector<uint8_t> strip_;
};

template <typename AnyRows>
void Draw(AnyRows& rows, const Plan& plan, const Format& format, uint8_t* out) {
  if (plan.orientation == 1) return Render(rows, plan, format, out);
  // A turn reads the rows in another order than they are decoded in.
  const int64_t height = rows.height(), width = rows.width(), channels = format.channels;
  const int64_t stride = width * channels;
  const std::unique_ptr<uint8_t[]> pixels(new uint8_t[height * stride]);
  rows.Open({0, height, 0, width});
  for (int64_t y = 0; y < height; ++y) std::memcpy(&pixels[y * stride], rows.Row(y), stride);
  Render(View{pixels.get(), Sample::kUint8, 1, height, width, channels, stride, channels, 1}, plan,
         format, out);
}

void Attempt(Bytes data, const JpegOptions& options, const Plan& plan, const Format& format,
             uint8_t* out, ScanDecoder* scan) {
  JpegRows rows(data, options, static_cast<int>(plan.shrink), format.channels, scan);
  if (const auto frame = rows.DirectFrame()) {
    try {
      DirectRows direct(*frame, *scan, format.channels, options.bgr);
      return Draw(direct, plan, format, out);
    } catch (const DirectRows::Overflow&) {
      scan->Rewind();
    }
  }
  Draw(rows, plan, format, out);
  rows.Finish();
}

}  // namespace

void RenderJpeg(Bytes data, const JpegOptions& options, const Plan& plan, const Format& format,
                uint8_t* out) {
  if (options.own_entropy_decoder && IsKnownLibrary()) {
    // Kept between images, many of which use the same codes.
    thread_local const auto scan = std::make_unique<ScanDecoder>();
    try {
      Attempt(data, options, plan, format, out, scan.get());
      return scan->Trim();
    } catch (const StartOver&) {
      scan->Trim();
    }
  }
  Attempt(data, options, plan, format, out, nullptr);
}

}  // namespace feedline::image
