// The PNG decoder. The input is taken as a file, with its checksums mended so that changes reach
// the later checks, and also as filtered rows, which must come out as the specification says.
#include <cstring>

#include "fuzz/input.h"
#include "png/decoder.h"
#include "png/filters.h"

using namespace feedline;
using namespace feedline::png;

namespace {

constexpr size_t kMostPixels = 1 << 14;

const Libdeflate& Library() {
  static const Libdeflate library("libdeflate.so.0");
  return library;
}

void Append(Buffer& out, uint32_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out.push_back(value >> shift);
}

void AppendChunk(Buffer& file, const char* name, const Buffer& body) {
  Append(file, body.size());
  file.insert(file.end(), name, name + 4);
  file.insert(file.end(), body.begin(), body.end());
  Append(file, Library().Crc32({&*(file.end() - body.size() - 4), body.size() + 4}));
}

Buffer Mended(Bytes data) {
  Buffer file(data.begin(), data.end());
  for (size_t at = 8; at + 12 <= file.size();) {
    const size_t size =
        size_t{file[at]} << 24 | file[at + 1] << 16 | file[at + 2] << 8 | file[at + 3];
    if (size > file.size() - at - 12) break;
    Buffer checksum;
    Append(checksum, Library().Crc32({&file[at + 4], size + 4}));
    std::copy(checksum.begin(), checksum.end(), &file[at + 8 + size]);
    at += size + 12;
  }
  return file;
}

// A zlib stream of one stored block.
Buffer Stored(const Buffer& rows) {
  const uint8_t low = rows.size(), high = rows.size() >> 8;
  Buffer stream{0x78, 1, 1, low, high, static_cast<uint8_t>(~low), static_cast<uint8_t>(~high)};
  stream.insert(stream.end(), rows.begin(), rows.end());
  uint32_t sum = 1, sums = 0;
  for (const uint8_t byte : rows) sums = (sums + (sum = (sum + byte) % 65521)) % 65521;
  Append(stream, sums << 16 | sum);
  return stream;
}

// Reads every sample, so that the sanitizer sees one that lies outside the decoder's memory.
void DecodeAndRead(const Buffer& file, Input& input) {
  const std::optional<Header> header = ReadHeader(Readable(file), Library());
  if (!header || header->height * header->width > kMostPixels) return;
  const auto reading = static_cast<Reading>(input.Between(0, 2));
  Request request{reading, input.Flag() ? 3u : 1u, 1u << input.Between(0, 3), 0};
  request.largest_label = input.Flag() ? 65535 : input.Between(0, 300);
  if (reading != Reading::kColors) request.channels = ConvertedChannels(*header, request);
  Decoder decoder(Library());
  const std::optional<image::View> view = decoder.Decode(*header, request);
  if (!view) return;
  REQUIRE(view->height * view->width == static_cast<int64_t>(header->height * header->width));
  for (int64_t i = 0; i < view->height * view->width * view->channels; ++i) {
    const int64_t pixel = i / view->channels, y = pixel / view->width, x = pixel % view->width;
    const int64_t at = y * view->y_stride + x * view->x_stride;
    uint64_t sample = 0;
    std::memcpy(&sample, view->data + at + i % view->channels * view->channel_stride,
                view->sample_size);
    REQUIRE(reading != Reading::kLabels || sample <= request.largest_label);
  }
}

int Predict(int filter, int left, int above, int corner) {
  const auto distance = [=](int value) { return std::abs(left + above - corner - value); };
  const int nearest =
      std::min({left, above, corner}, [&](int a, int b) { return distance(a) < distance(b); });
  const int predictions[] = {0, left, above, (left + above) / 2, nearest};
  return predictions[filter];
}

void CheckFilters(const Buffer& filtered, size_t height, size_t size, size_t step) {
  const FilteredRows rows(height, size, step);
  Buffer memory(rows.bytes());
  std::copy(filtered.begin(), filtered.end(), rows.Input(Writable(memory)).data());
  const uint8_t* const plain = rows.Unfilter(Writable(memory));
  REQUIRE(plain != nullptr);
  for (size_t y = 0; y < height; ++y) {
    const uint8_t *const in = &filtered[y * (size + 1)], *const row = plain + y * size;
    for (size_t x = 0; x < size; ++x) {
      const int left = x < step ? 0 : row[x - step], above = y == 0 ? 0 : (row - size)[x];
      const int corner = x < step || y == 0 ? 0 : (row - size)[x - step];
      REQUIRE(row[x] == (in[1 + x] + Predict(in[0], left, above, corner)) % 256);
    }
  }
}

void TakeAsRows(Bytes data, Input& input) {
  constexpr uint8_t kTypes[] = {0, 2, 3, 4, 6}, kChannels[] = {1, 3, 1, 2, 4};
  const size_t kind = input.Between(0, 4), width = input.Between(1, 40);
  const uint8_t depth = 1 << input.Between(kChannels[kind] == 1 ? 0 : 3, 4);
  const size_t bits = kChannels[kind] * depth, size = (width * bits + 7) / 8;
  const size_t height = std::min<size_t>(data.size() / (size + 1), 50);
  if (height == 0) return;
  Buffer rows(data.begin(), data.begin() + height * (size + 1));
  for (size_t y = 0; y < height; ++y) rows[y * (size + 1)] %= 5;
  CheckFilters(rows, height, size, (bits + 7) / 8);

  Buffer file{0x89, 'P', 'N', 'G', '\r', '\n', 0x1a, '\n'}, fields;
  Append(fields, width);
  Append(fields, height);
  fields.insert(fields.end(), {depth, kTypes[kind], 0, 0, 0});
  AppendChunk(file, "IHDR", fields);
  AppendChunk(file, "PLTE", Buffer(3 * (input.Flag() ? 256 : input.Between(1, 256)), 7));
  AppendChunk(file, "IDAT", Stored(rows));
  AppendChunk(file, "IEND", {});
  DecodeAndRead(file, input);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  DecodeAndRead(Mended(input.bytes()), input);
  TakeAsRows(input.bytes(), input);
  return 0;
}
