// Turns the samples that a PNG stores into those that are asked for.
#pragma once

#include "png/chunks.h"

namespace feedline::png {

enum class Reading {
  kColors,  // grey or RGB levels, without alpha
  kBands,   // every stored band; a palette gives its colours
  kLabels,  // one stored value for each pixel; a palette gives its indices
};

struct Request {
  Reading reading;
  size_t channels;
  // 1 or 2, for levels of 8 or 16 bits. Labels keep their values, and may also have 4 or 8 bytes.
  size_t sample_size;
  uint32_t largest_label;
};

// The channels that `Convert` writes. Grey stays one channel, even if three are asked for.
size_t ConvertedChannels(const Header& header, const Request& request);

// Whether the first `ConvertedChannels` of each stored pixel are already what is asked for.
bool IsReady(const Header& header, const Request& request);

// `Convert` may write this many bytes past the last pixel.
constexpr size_t kConvertSlack = 8;

// Converts the unfiltered rows. `out` is aligned for its samples. Says no if an index is not in the
// palette, or if a label is too large or has colours.
bool Convert(const uint8_t* rows, const Header& header, const Request& request, uint8_t* out);

}  // namespace feedline::png
