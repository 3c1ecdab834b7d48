#include "png/decoder.h"

#include <sys/mman.h>

#include "png/filters.h"

namespace feedline::png {
namespace {

FilteredRows RowsOf(const Header& header) {
  return {header.height, header.row_bytes(), (header.channels * header.depth + 7) / 8};
}

size_t ConvertedBytes(const Header& header, const Request& request) {
  if (IsReady(header, request)) return 0;
  const size_t samples = header.height * header.width * ConvertedChannels(header, request);
  return samples * request.sample_size + kConvertSlack;
}

image::Sample SampleOf(size_t size) {
  using image::Sample;
  return size == 1 ? Sample::kUint8 : size == 2 ? Sample::kUint16 : Sample::kOpaque;
}

}  // namespace

// Large blocks come straight from the system, since malloc would keep one in each thread's heap.
static std::shared_ptr<uint8_t[]> Allocate(size_t size) {
  if (size < 1 << 20) return std::shared_ptr<uint8_t[]>(new uint8_t[size]);
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(pages, size, MADV_HUGEPAGE);
#endif
  return {static_cast<uint8_t*>(pages), [size](uint8_t* start) { munmap(start, size); }};
}

Span<uint8_t> Decoder::Memory::Reserve(size_t size) {
  if (size > size_) {
    bytes_.reset();
    size_ = 0;
    bytes_ = Allocate(size);
    size_ = size;
  }
  return {bytes_.get(), size};
}

const uint8_t* Decoder::PlainRows(const Header& header) {
  const std::optional<Bytes> stream = FindPixels(header, library_, joined_);
  if (!stream) return nullptr;
  const FilteredRows rows = RowsOf(header);
  const Span<uint8_t> memory = rows_.Reserve(rows.bytes()), filtered = rows.Input(memory);
  const auto counts = inflater_.Inflate(*stream, filtered);
  if (!counts || counts->read != stream->size() || counts->written != filtered.size()) {
    return nullptr;
  }
  return rows.Unfilter(memory);
}

std::optional<image::View> Decoder::Decode(const Header& header, const Request& request) {
  const size_t kept = ConvertedChannels(header, request);
  const bool repeats_gray = request.reading == Reading::kColors && kept == 1;
  if (kept != request.channels && !repeats_gray) return std::nullopt;
  const uint8_t* pixels = PlainRows(header);
  if (!pixels) return std::nullopt;
  int64_t x_stride = header.channels;
  if (const size_t bytes = ConvertedBytes(header, request)) {
    uint8_t* const out = converted_.Reserve(bytes).data();
    if (!Convert(pixels, header, request, out)) return std::nullopt;
    pixels = out;
    x_stride = kept * request.sample_size;
  }
  const int64_t height = header.height, width = header.width, channels = request.channels;
  const int64_t channel_stride = kept == request.channels ? request.sample_size : 0;
  return image::View{pixels,
                     SampleOf(request.sample_size),
                     request.sample_size,
                     height,
                     width,
                     channels,
                     width * x_stride,
                     x_stride,
                     channel_stride};
}

size_t HeldBytes(const Header& header, const Request& request) {
  return header.rest.size() + RowsOf(header).bytes() + ConvertedBytes(header, request);
}

double ExpectedSeconds(const Header& header) {
  const size_t samples = header.height * header.width * header.channels;
  return 5e-6 + 3e-9 * header.rest.size() + 1e-9 * samples;
}

}  // namespace feedline::png
