// What the chunks of a PNG say, without decoding it.
//
// Only files that are plain and sound are taken. No reason is given for the others, since they go
// to Pillow, which decides what is damage.
#pragma once

#include <optional>
#include <vector>

#include "common/libdeflate.h"
#include "common/span.h"

namespace feedline::png {

struct Header {
  size_t height = 0, width = 0;
  size_t depth = 0;     // bits in a sample
  size_t channels = 0;  // samples in a stored pixel
  Bytes palette;        // red, green and blue for each index; empty if the samples are levels
  bool has_trns = false;
  bool may_be_turned = false;  // whether a chunk before the pixels may hold an orientation
  Bytes rest;                  // the file from its first IDAT on

  size_t row_bytes() const { return (width * channels * depth + 7) / 8; }
  bool has_alpha() const { return channels == 2 || channels == 4; }
};

// Gives nothing for a file that is no PNG, or is interlaced, animated or odd, or that might take
// long to decode.
std::optional<Header> ReadHeader(Bytes file, const Libdeflate& library);

// The compressed pixels: where they lie, or else joined in `spare`. Gives nothing unless their
// checksums are right, and only metadata lies between them and IEND.
std::optional<Bytes> FindPixels(const Header& header, const Libdeflate& library,
                                std::vector<uint8_t>& spare);

}  // namespace feedline::png
