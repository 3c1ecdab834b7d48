#include "png/samples.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "image/dispatch.h"
#include "image/rows.h"

namespace feedline::png {
namespace {

// Sample `index`, as it is stored in one byte or two.
template <size_t kBytes>
FEEDLINE_INLINE inline uint32_t Stored(const uint8_t* in, size_t index) {
  return kBytes == 1 ? in[index] : in[2 * index] << 8 | in[2 * index + 1];
}

// The same as a level that fills `Out`.
template <size_t kBytes, typename Out>
FEEDLINE_INLINE inline uint32_t Level(const uint8_t* in, size_t index) {
  if (sizeof(Out) == 1) return in[kBytes * index];
  return Stored<kBytes>(in, index) * (kBytes == 1 ? 257 : 1);
}

// Converts `count` pixels of `step` samples to pixels of `kept`.
template <size_t kBytes, typename Out, typename Step>
FEEDLINE_INLINE inline void ToLevels(const uint8_t* __restrict in, size_t count, Step step,
                                     size_t kept, Out* __restrict out) {
  const auto level = [=](size_t index) FEEDLINE_INLINE { return Level<kBytes, Out>(in, index); };
  if (kept == step) {
    for (size_t i = 0; i < count * step; ++i) out[i] = level(i);
  } else if (kept == 3) {
    for (size_t i = 0; i < count; ++i) {
      for (size_t c = 0; c < 3; ++c) out[3 * i + c] = level(i * step + c);
    }
  } else if (step < 3) {
    for (size_t i = 0; i < count; ++i) out[i] = level(i * step);
  } else {
    for (size_t i = 0; i < count; ++i) {  // Pillow's weights
      const size_t at = i * step;
      out[i] = (19595 * level(at) + 38470 * level(at + 1) + 7471 * level(at + 2) + 0x8000) >> 16;
    }
  }
}

template <size_t kBytes, typename Out>
bool ToLabels(const uint8_t* in, size_t count, size_t step, uint32_t largest, Out* out) {
  uint32_t most = 0, colors = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t label = Stored<kBytes>(in, i * step);
    most = std::max(most, label);
    out[i] = label;
    if (step < 3) continue;
    for (size_t c = 1; c < 3; ++c) colors |= label ^ Stored<kBytes>(in, i * step + c);
  }
  return most <= largest && colors == 0;
}

template <size_t kBytes, typename Out>
bool ConvertSamples(const uint8_t* in, size_t count, size_t step, size_t kept,
                    const Request& request, Out* out) {
  if (request.reading == Reading::kLabels) {
    return ToLabels<kBytes>(in, count, step, request.largest_label, out);
  }
  if constexpr (sizeof(Out) <= 2) {
    image::WithSize(step, [=](auto known) {
      image::Vectorized([=]() FEEDLINE_INLINE { ToLevels<kBytes>(in, count, known, kept, out); });
    });
  }
  return sizeof(Out) <= 2;
}

// For a palette, and for grey of under 8 bits: each value that may occur is converted once.
template <typename Out>
bool ConvertByTable(const uint8_t* rows, const Header& header, const Request& request, Out* out) {
  const size_t kept = ConvertedChannels(header, request), depth = header.depth;
  const size_t pixel_bytes = kept * sizeof(Out);
  const unsigned mask = (1u << depth) - 1;
  std::array<Out, 3 * 256 + kConvertSlack> table{};
  size_t entries = mask + 1;
  if (request.reading == Reading::kLabels) {
    entries = std::min<size_t>(mask, request.largest_label) + 1;
    for (size_t value = 0; value < entries; ++value) table[value] = value;
  } else if (!header.palette.empty()) {
    entries = header.palette.size() / 3;
    ConvertSamples<1>(header.palette.data(), entries, 3, kept, request, table.data());
  } else {
    const unsigned stretch = request.reading == Reading::kColors ? 255 / mask : 1;
    for (size_t value = 0; value < entries; ++value) {
      table[value] = value * stretch * (sizeof(Out) == 1 ? 1 : 257);
    }
  }
  const auto* const pixels = reinterpret_cast<const uint8_t*>(table.data());
  auto* next = reinterpret_cast<uint8_t*>(out);
  const size_t width = header.width, row_bytes = header.row_bytes();
  unsigned most = 0;
  const auto put = [&](unsigned value) {
    most = std::max(most, value);
    std::memcpy(next, pixels + value * pixel_bytes, kConvertSlack);
    next += pixel_bytes;
  };
  for (size_t y = 0; y < header.height; ++y, rows += row_bytes) {
    if (depth == 8) {
      std::for_each(rows, rows + width, put);
      continue;
    }
    for (size_t bit = 0; bit < width * depth; bit += depth) {
      put(rows[bit / 8] >> (8 - depth - bit % 8) & mask);
    }
  }
  return most < entries;
}

template <typename Out>
bool ConvertTo(const uint8_t* rows, const Header& header, const Request& request, uint8_t* bytes) {
  Out* const out = reinterpret_cast<Out*>(bytes);
  if (header.depth < 8 || !header.palette.empty()) {
    return ConvertByTable(rows, header, request, out);
  }
  const auto convert = header.depth == 8 ? ConvertSamples<1, Out> : ConvertSamples<2, Out>;
  return convert(rows, header.height * header.width, header.channels,
                 ConvertedChannels(header, request), request, out);
}

}  // namespace

size_t ConvertedChannels(const Header& header, const Request& request) {
  const size_t bands = header.palette.empty() ? header.channels : 3;
  if (request.reading == Reading::kBands) return bands;
  return request.reading == Reading::kColors && request.channels == 3 && bands >= 3 ? 3 : 1;
}

bool IsReady(const Header& header, const Request& request) {
  if (header.depth != 8 || request.sample_size != 1) return false;
  if (request.reading == Reading::kLabels) {
    return header.channels < 3 && request.largest_label >= 255;
  }
  return header.palette.empty() && (header.channels < 3 || ConvertedChannels(header, request) > 1);
}

bool Convert(const uint8_t* rows, const Header& header, const Request& request, uint8_t* out) {
  switch (request.sample_size) {
    case 1:
      return ConvertTo<uint8_t>(rows, header, request, out);
    case 2:
      return ConvertTo<uint16_t>(rows, header, request, out);
    case 4:
      return ConvertTo<uint32_t>(rows, header, request, out);
    case 8:
      return ConvertTo<uint64_t>(rows, header, request, out);
    default:
      return false;
  }
}

}  // namespace feedline::png
