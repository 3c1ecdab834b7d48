#include "png/chunks.h"

#include <algorithm>
#include <string_view>

namespace feedline::png {
namespace {

using namespace std::string_view_literals;

// A decoding cannot be interrupted. Within these limits an ordinary file takes a tenth of a second
// at most. A stream of tiny deflate blocks, each with codes of its own, may take three times that.
constexpr size_t kMostPixelBytes = 40 << 20, kMostStoredBytes = 4 << 20;
constexpr size_t kRoomForMetadata = 16 << 10;

uint32_t BigEndian(const uint8_t* at) {
  return uint32_t{at[0]} << 24 | uint32_t{at[1]} << 16 | uint32_t{at[2]} << 8 | at[3];
}

bool StartsWith(Bytes data, std::string_view start) {
  return data.size() >= start.size() &&
         std::string_view(reinterpret_cast<const char*>(data.data()), start.size()) == start;
}

Bytes After(Bytes data, size_t count) { return data.subspan(count, data.size() - count); }

// A length, a name of four letters, a body and a checksum.
class Chunk {
 public:
  // The chunk that `data` starts with, if it is all there.
  static std::optional<Chunk> First(Bytes data) {
    if (data.size() < 12) return std::nullopt;
    const size_t size = BigEndian(data.data());
    return size <= data.size() - 12 ? std::optional(Chunk(data, size)) : std::nullopt;
  }

  std::optional<Chunk> Next() const { return First(After(rest_, body().size() + 12)); }
  Bytes rest() const { return rest_; }
  Bytes body() const { return rest_.subspan(8, size_); }
  bool Is(std::string_view name) const { return StartsWith(After(rest_, 4), name); }

  bool IsSound(const Libdeflate& library) const {
    return library.Crc32(rest_.subspan(4, body().size() + 4)) == BigEndian(body().end());
  }

  // Whether the pixels do not depend on it. These two tests follow feedline/image/_png.py.
  bool IsMetadata() const {
    const auto is_letter = [](uint8_t c) { return 'a' <= (c | 32) && (c | 32) <= 'z'; };
    return std::all_of(&rest_[4], &rest_[8], is_letter) && rest_[4] >= 'a' && !Is("tRNS") &&
           !Is("acTL") && !Is("fcTL") && !Is("fdAT");
  }

  bool MayOrient() const {
    if (!Is("tEXt") && !Is("zTXt") && !Is("iTXt")) return Is("eXIf");
    const Bytes text = After(rest_, 8);
    return StartsWith(text, "exif\0"sv) || StartsWith(text, "Raw profile type exif\0"sv) ||
           StartsWith(text, "XML:com.adobe.xmp\0"sv);
  }

 private:
  Chunk(Bytes rest, size_t size) : rest_(rest), size_(size) {}

  Bytes rest_;  // the file from this chunk on
  size_t size_;
};

enum ColorType : uint8_t { kGray = 0, kRgb = 2, kIndexed = 3, kGrayAlpha = 4, kRgba = 6 };

// 0 if there is no such kind of PNG.
size_t ChannelsOf(uint8_t color_type, size_t depth) {
  const bool whole = depth == 8 || depth == 16, packed = depth == 1 || depth == 2 || depth == 4;
  switch (color_type) {
    case kGray:
      return whole || packed ? 1 : 0;
    case kIndexed:
      return depth == 8 || packed ? 1 : 0;
    case kGrayAlpha:
      return whole ? 2 : 0;
    case kRgb:
      return whole ? 3 : 0;
    case kRgba:
      return whole ? 4 : 0;
    default:
      return 0;
  }
}

bool HasUsualSize(const Header& header) {
  // A palette or a single bit may become three bytes.
  const size_t pixel_bytes = std::max<size_t>(3, header.channels * header.depth / 8);
  return header.height > 0 && header.width > 0 &&
         header.height <= kMostPixelBytes / pixel_bytes / header.width;
}

// Even a poor encoder adds only an eighth to the rows.
bool HasUsualStream(const Header& header) {
  const size_t rows = header.height * (header.row_bytes() + 1);
  return header.rest.size() <= std::min(rows + rows / 4 + kRoomForMetadata, kMostStoredBytes);
}

bool SuitsTrns(const Header& header, size_t size, uint8_t color_type) {
  if (color_type == kIndexed) return size > 0 && size <= header.palette.size() / 3;
  return !header.has_alpha() && size == 2 * header.channels;
}

}  // namespace

std::optional<Header> ReadHeader(Bytes file, const Libdeflate& library) {
  constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";
  if (!StartsWith(file, kSignature)) return std::nullopt;
  std::optional<Chunk> chunk = Chunk::First(After(file, kSignature.size()));
  if (!chunk || !chunk->Is("IHDR") || chunk->body().size() != 13 || !chunk->IsSound(library)) {
    return std::nullopt;
  }
  const Bytes fields = chunk->body();
  const uint8_t color_type = fields[9];
  Header header;
  header.width = BigEndian(&fields[0]);
  header.height = BigEndian(&fields[4]);
  header.depth = fields[8];
  header.channels = ChannelsOf(color_type, header.depth);
  // The methods of compression, filtering and interlacing.
  const bool is_plain = fields[10] == 0 && fields[11] == 0 && fields[12] == 0;
  if (!is_plain || header.channels == 0 || !HasUsualSize(header)) return std::nullopt;

  while ((chunk = chunk->Next()) && !chunk->Is("IDAT")) {
    if (chunk->IsMetadata()) {
      header.may_be_turned |= chunk->MayOrient();
      continue;
    }
    const size_t size = chunk->body().size();
    if (chunk->Is("PLTE") && header.palette.empty() && size > 0 && size % 3 == 0 && size <= 768) {
      if (color_type == kIndexed) header.palette = chunk->body();
    } else if (chunk->Is("tRNS") && !header.has_trns && SuitsTrns(header, size, color_type)) {
      header.has_trns = true;
    } else {
      return std::nullopt;
    }
    if (!chunk->IsSound(library)) return std::nullopt;
  }
  if (!chunk || (color_type == kIndexed && header.palette.empty())) return std::nullopt;
  header.rest = chunk->rest();
  return HasUsualStream(header) ? std::optional(header) : std::nullopt;
}

std::optional<Bytes> FindPixels(const Header& header, const Libdeflate& library,
                                std::vector<uint8_t>& spare) {
  const std::optional<Chunk> first = Chunk::First(header.rest);
  std::optional<Chunk> chunk = first;
  size_t count = 0, size = 0;
  for (; chunk && chunk->Is("IDAT"); chunk = chunk->Next(), ++count) {
    size += chunk->body().size();
    if (!chunk->IsSound(library)) return std::nullopt;
  }
  while (chunk && chunk->IsMetadata()) chunk = chunk->Next();
  if (!chunk || !chunk->Is("IEND")) return std::nullopt;
  if (count == 1) return first->body();
  spare.clear();
  spare.reserve(size);
  for (chunk = first; chunk && count > 0; chunk = chunk->Next(), --count) {
    spare.insert(spare.end(), chunk->body().begin(), chunk->body().end());
  }
  return Bytes{spare.data(), spare.size()};
}

}  // namespace feedline::png
