// The rows of an ordinary JPEG, made from its scan without libjpeg, and with the same pixels.
//
// It transforms several blocks to a vector, and gives the planes that the resize works on.
#pragma once

#include "image/jpeg_kernels.h"
#include "image/rows.h"
#include "image/scratch.h"

namespace feedline::image {

// A picture in grey or YCbCr, with one scan.
struct JpegFrame {
  int64_t height, width;
  int components;                 // 1 or 3
  int luma_across, luma_down;     // its blocks in a unit, 1 or 2 each way; chroma has one
  const uint16_t* quantizers[3];  // row by row
  bool fast_dct;
  bool smooth;  // whether chroma is interpolated, or else repeated
};

class DirectRows final : public Rows {
 public:
  // Thrown for coefficients whose pixels depend on how libjpeg's arithmetic overflows.
  struct Overflow {};

  // Whether this processor has the kernels.
  static bool IsAvailable();

  // `scan` has been started. `channels` is 1 or 3.
  DirectRows(const JpegFrame& frame, ScanDecoder& scan, size_t channels, bool bgr);

  int64_t height() const { return frame_.height; }
  int64_t width() const { return frame_.width; }
  Sample sample() const override { return Sample::kUint8; }
  bool planar() const override { return true; }
  void Open(const Region& region) override;
  const uint8_t* Row(int64_t y) override;
  void ReadPlanes(int64_t y, Extent extent, Planes out) override;

 private:
  // So many units are decoded before they are transformed. Their blocks stay in the first cache.
  static constexpr int64_t kBatch = 2 * kBlockGroup;
  // A component keeps this many rows, which are two rows of units or more.
  static constexpr int64_t kHeldRows = 32;

  uint8_t* Samples(int component, int64_t row) const;
  void PassOver(int64_t units);
  void DecodeBatch(int64_t column, int64_t units);
  void DecodeUnitRow();
  const uint8_t* Chroma(int component, int64_t y);

  const JpegFrame frame_;
  const JpegKernels& kernels_;
  ScanDecoder& scan_;
  const size_t channels_;
  const bool bgr_, colored_, smooth_;
  const int64_t unit_width_, unit_height_, units_per_row_;
  Region region_{};
  int64_t first_column_ = 0, columns_ = 0, next_row_ = 0;  // in units
  size_t stride_ = 0;
  Scratch<uint8_t> memory_;
  uint8_t *samples_ = nullptr, *upsampled_ = nullptr, *planes_ = nullptr, *pixels_ = nullptr;
  uint16_t factors_[3][64];  // of each component's coefficients
  // Rows of blocks: two of luma, and one for each chroma. They are zero between batches.
  alignas(64) Block blocks_[4][2 * kBatch] = {};
  Block* places_[kBatch][6];  // of each unit's blocks, in the order of the scan
};

}  // namespace feedline::image
