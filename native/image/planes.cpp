#include "image/planes.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "image/intrinsics.h"
#include "image/rows.h"

namespace feedline::image {
namespace {

#if defined(__x86_64__)

#define KERNEL FEEDLINE_AVX2 FEEDLINE_INLINE inline

// Three runs of 16 bytes hold 16 pixels. At each place the runs have three different channels, so
// two blends gather a channel, and one shuffle sorts it.
struct RgbTables {
  std::array<uint8_t, 16> third[3]{};  // marks the places that are 0, 1 or 2 modulo 3
  std::array<uint8_t, 16> place[3]{};  // of each pixel, for a channel
  std::array<uint8_t, 16> pixel[3]{};  // at each place, for a channel

  constexpr RgbTables() {
    for (int c = 0; c < 3; ++c) {
      for (int i = 0; i < 16; ++i) {
        third[c][i] = i % 3 == c ? 0xff : 0;
        place[c][i] = (3 * i + c) % 16;
        pixel[c][(3 * i + c) % 16] = i;
      }
    }
  }
};

constexpr RgbTables kRgb;

KERNEL __m256i Twice(const std::array<uint8_t, 16>& table) {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&table)));
}

KERNEL __m256i Load(const uint8_t* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

KERNEL void Store(uint8_t* to, __m256i bytes) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bytes);
}

// Takes from `from[i]` the places that are `start - i` modulo 3, or with kRising `start + i`.
template <bool kRising>
KERNEL __m256i Blend(const __m256i (&from)[3], int start) {
  const __m256i two =
      _mm256_blendv_epi8(from[0], from[1], Twice(kRgb.third[(start + (kRising ? 1 : 2)) % 3]));
  return _mm256_blendv_epi8(two, from[2], Twice(kRgb.third[(start + (kRising ? 2 : 1)) % 3]));
}

// In these loops a row has at least 32 pixels, and its last step overlaps the one before.
FEEDLINE_AVX2 void SplitRgb(const uint8_t* in, ptrdiff_t in_stride, Extent extent, Planes out) {
  for (size_t row = 0; row < extent.rows; ++row) {
    for (size_t step = 0; step < extent.width; step += 32) {
      const size_t x = std::min(step, extent.width - 32);
      const auto* pixels =
          reinterpret_cast<const __m128i*>(in + static_cast<ptrdiff_t>(row) * in_stride + 3 * x);
      __m256i runs[3];
      for (int i = 0; i < 3; ++i) runs[i] = _mm256_loadu2_m128i(pixels + 3 + i, pixels + i);
      for (int c = 0; c < 3; ++c) {
        Store(out.At(row, c) + x, _mm256_shuffle_epi8(Blend<false>(runs, c), Twice(kRgb.place[c])));
      }
    }
  }
}

FEEDLINE_AVX2 void JoinRgb(ConstPlanes in, Extent extent, uint8_t* out, ptrdiff_t out_stride) {
  for (size_t row = 0; row < extent.rows; ++row, out += out_stride) {
    for (size_t step = 0; step < extent.width; step += 32) {
      const size_t x = std::min(step, extent.width - 32);
      __m256i channels[3], runs[3];
      for (int c = 0; c < 3; ++c) {
        channels[c] = _mm256_shuffle_epi8(Load(in.At(row, c) + x), Twice(kRgb.pixel[c]));
      }
      for (int i = 0; i < 3; ++i) runs[i] = Blend<true>(channels, 3 - i);
      Store(out + 3 * x, _mm256_permute2x128_si256(runs[0], runs[1], 0x20));
      Store(out + 3 * x + 32, _mm256_blend_epi32(runs[2], runs[0], 0xf0));
      Store(out + 3 * x + 64, _mm256_permute2x128_si256(runs[1], runs[2], 0x31));
    }
  }
}

template <bool kMirror>
FEEDLINE_AVX2 void MoveWide(ConstPlanes in, Extent extent, Planes out) {
  const __m256i backward = Twice({15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0});
  const size_t last = extent.width - 32;
  for (size_t c = 0; c < extent.channels; ++c) {
    for (size_t row = 0; row < extent.rows; ++row) {
      for (size_t step = 0; step < extent.width; step += 32) {
        const size_t x = std::min(step, last);
        __m256i bytes = Load(in.At(row, c) + (kMirror ? last - x : x));
        if (kMirror) bytes = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(bytes, backward), 0x4e);
        Store(out.At(row, c) + x, bytes);
      }
    }
  }
}

bool IsWide(Extent extent) { return extent.width >= 32 && HasVectors(); }

#endif

}  // namespace

void SplitPixels(const uint8_t* in, ptrdiff_t in_stride, Extent extent, Planes out) {
  if (extent.channels == 1) return CopyPlanes({in, in_stride, 0}, extent, out);
#if defined(__x86_64__)
  if (extent.channels == 3 && IsWide(extent)) return SplitRgb(in, in_stride, extent, out);
#endif
  WithSize(extent.channels, [=](auto step) {
    Vectorized([=]() FEEDLINE_INLINE {
      for (size_t row = 0; row < extent.rows; ++row) {
        const uint8_t* pixels = in + static_cast<ptrdiff_t>(row) * in_stride;
        for (size_t x = 0; x < extent.width; ++x) {
          for (size_t c = 0; c < step; ++c) out.At(row, c)[x] = pixels[x * step + c];
        }
      }
    });
  });
}

void JoinPixels(ConstPlanes in, Extent extent, uint8_t* out, ptrdiff_t out_stride) {
#if defined(__x86_64__)
  if (extent.channels == 3 && IsWide(extent)) return JoinRgb(in, extent, out, out_stride);
#endif
  WithSize(extent.channels, [=](auto step) {
    Vectorized([=]() FEEDLINE_INLINE {
      for (size_t row = 0; row < extent.rows; ++row) {
        uint8_t* pixels = out + static_cast<ptrdiff_t>(row) * out_stride;
        for (size_t x = 0; x < extent.width; ++x) {
          for (size_t c = 0; c < step; ++c) pixels[x * step + c] = in.At(row, c)[x];
        }
      }
    });
  });
}

void CopyPlanes(ConstPlanes in, Extent extent, Planes out) {
#if defined(__x86_64__)
  if (IsWide(extent)) return MoveWide<false>(in, extent, out);
#endif
  for (size_t c = 0; c < extent.channels; ++c) {
    for (size_t row = 0; row < extent.rows; ++row) {
      std::memcpy(out.At(row, c), in.At(row, c), extent.width);
    }
  }
}

void MirrorPlanes(ConstPlanes in, Extent extent, Planes out) {
#if defined(__x86_64__)
  if (IsWide(extent)) return MoveWide<true>(in, extent, out);
#endif
  for (size_t c = 0; c < extent.channels; ++c) {
    for (size_t row = 0; row < extent.rows; ++row) {
      std::reverse_copy(in.At(row, c), in.At(row, c) + extent.width, out.At(row, c));
    }
  }
}

}  // namespace feedline::image
