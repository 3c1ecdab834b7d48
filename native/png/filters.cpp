#include "png/filters.h"

#include <cstring>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "image/dispatch.h"

namespace feedline::png {
namespace {

using Block = uint8_t __attribute__((vector_size(16)));
// Each pixel depends on the one to its left, so a vector holds one pixel. Its other lanes hold
// rubbish, which the next pixel overwrites.
using Pixel = uint8_t __attribute__((vector_size(8)));
using WidePixel = int16_t __attribute__((vector_size(16)));

template <typename Vector>
FEEDLINE_INLINE inline Vector Load(const uint8_t* at) {
  Vector vector;
  std::memcpy(&vector, at, sizeof vector);
  return vector;
}

template <typename Vector>
FEEDLINE_INLINE inline void Store(Vector vector, uint8_t* at) {
  std::memcpy(at, &vector, sizeof vector);
}

FEEDLINE_INLINE inline WidePixel LoadWide(const uint8_t* at) {
#if defined(__x86_64__)
  // GCC would convert each half by itself.
  return (WidePixel)_mm_unpacklo_epi8((__m128i)Load<Block>(at), _mm_setzero_si128());
#else
  return __builtin_convertvector(Load<Pixel>(at), WidePixel);
#endif
}

struct Row {
  const uint8_t *in, *above;
  uint8_t* out;
  size_t size, step;
};

// Adds what `predict(left, above, corner)` gives to each pixel.
template <typename Predict>
FEEDLINE_INLINE inline void AddPredictions(const Row row, Predict predict) {
  WidePixel left{}, corner{};
  for (size_t x = 0; x < row.size; x += row.step) {
    const WidePixel above = LoadWide(row.above + x);
    // A sum of bytes wraps around by itself.
    left = (WidePixel)((Block)LoadWide(row.in + x) + (Block)predict(left, above, corner));
    corner = above;
    Store(__builtin_convertvector(left, Pixel), row.out + x);
  }
}

// Paeth's predictor is the one of the three that is nearest to left + above - corner. That is the
// lower of left and above if the corner is high enough, the higher if it is low enough, and else
// the corner. Compared in this way, few operations have to wait for `left`.
FEEDLINE_INLINE inline WidePixel Paeth(WidePixel left, WidePixel above, WidePixel corner) {
  const WidePixel low = left < above ? left : above, high = left < above ? above : left;
  const WidePixel mark = (corner + corner + corner - above) - left;
  return mark > low ? (high > mark ? corner : low) : high;
}

FEEDLINE_INLINE inline bool UnfilterRow(uint8_t filter, const Row row) {
  switch (filter) {
    case 0:
      std::memmove(row.out, row.in, row.size);
      return true;
    case 1: {
      Pixel left{};
      for (size_t x = 0; x < row.size; x += row.step) {
        Store(left += Load<Pixel>(row.in + x), row.out + x);
      }
      return true;
    }
    case 2:
      for (size_t x = 0; x < row.size; x += sizeof(Block)) {
        Store(Load<Block>(row.in + x) + Load<Block>(row.above + x), row.out + x);
      }
      return true;
    case 3:
      AddPredictions(row, [](WidePixel left, WidePixel above, WidePixel)
                              FEEDLINE_INLINE { return (left + above) >> 1; });
      return true;
    case 4:
      AddPredictions(row, [](WidePixel left, WidePixel above, WidePixel corner)
                              FEEDLINE_INLINE { return Paeth(left, above, corner); });
      return true;
    default:
      return false;
  }
}

}  // namespace

const uint8_t* FilteredRows::Unfilter(Span<uint8_t> memory) const {
  std::memset(memory.data(), 0, row_bytes_);  // what lies above the first row
  uint8_t* const plain = memory.data() + row_bytes_;
  const uint8_t* const filtered = Input(memory).data();
  const size_t height = height_, size = row_bytes_, step = pixel_bytes_;
  const bool sound = image::Vectorized([=]() FEEDLINE_INLINE {
    for (size_t y = 0; y < height; ++y) {
      const uint8_t* const in = filtered + y * (size + 1);
      uint8_t* const out = plain + y * size;
      if (!UnfilterRow(in[0], {in + 1, out - size, out, size, step})) return false;
    }
    return true;
  });
  return sound ? plain : nullptr;
}

}  // namespace feedline::png
