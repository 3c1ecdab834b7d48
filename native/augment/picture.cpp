#include "augment/picture.h"

#include <new>

namespace feedline::augment {

Picture PictureMemory::Make(Sample sample, size_t sample_size, int64_t height, int64_t width,
                            int64_t channels) {
  const int64_t row_bytes = width * static_cast<int64_t>(sample_size);
  const int64_t rows = height + (kPlaneSlack + row_bytes - 1) / row_bytes;
  if (static_cast<double>(rows) * row_bytes * channels > 0x1p48) throw std::bad_alloc();
  const size_t size = 2 * kPlaneSlack + rows * row_bytes * channels;
  if (size > size_) {
    bytes_.reset(new uint8_t[size]);
    size_ = size;
  }
  // The first plane begins a cache line.
  const size_t skipped = kPlaneSlack + -reinterpret_cast<uintptr_t>(bytes_.get()) % kPlaneSlack;
  return {&bytes_[skipped], sample, sample_size, height, width, channels, rows * row_bytes};
}

}  // namespace feedline::augment
