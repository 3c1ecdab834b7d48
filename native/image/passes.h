// The two passes of Pillow's resize, on planes of bytes. Each rounds to whole levels.
//
// A weight is too wide for the processor's dot products, so vector code splits it into bytes or
// 16-bit words and adds up the parts' sums. That is exact, and every level gives the same bits.
#pragma once

#include <algorithm>

#include "image/fixed_taps.h"
#include "image/scratch.h"

namespace feedline::image {

// The horizontal pass takes this many rows at a time, so that it loads each weight less often.
constexpr size_t kRowBlock = 4;
// The vertical pass takes this many lines at a time, at most.
constexpr size_t kTapBlock = 4;
// A pass may read or write this many bytes past a row. Across reads `taps.most` further still.
constexpr size_t kPassSlack = 128;

// The weights of one axis, and the same weights in the form that a kernel wants.
struct Pass {
  FixedTaps taps;
  Scratch<int32_t> memory;
  int32_t* parts = nullptr;  // in `memory`
  size_t groups = 0;         // of taps that are multiplied at once

  void ClearParts(size_t count) { std::fill_n(parts = memory.Reserve(count), count, 0); }

  // Filters a multiple of kRowBlock rows. It writes whole blocks of outputs.
  using Across = void(const Pass& pass, const uint8_t* in, size_t in_stride, size_t rows,
                      uint8_t* out, size_t out_stride);
  // Makes row y from `size` bytes of each of its lines, and reads on to fill a block of taps.
  using Down = void(const Pass& pass, size_t y, const uint8_t* const* lines, size_t size,
                    uint8_t* out);
  Across* across = nullptr;
  Down* down = nullptr;
};

// Each builds the taps, and chooses the kernel for its direction.
void PrepareAcross(const Axis& axis, Filter filter, bool mirror, Pass& pass);
void PrepareDown(const Axis& axis, Filter filter, Pass& pass);

#if defined(__x86_64__)
// Whether the first pixels in each block of so many outputs are at most `reach` apart.
bool AreClose(const FixedTaps& taps, size_t outputs, int32_t reach);

// Each fills `parts` and `groups`, and returns the kernel that reads them.
Pass::Across* PackAcrossAvx2(Pass& pass);
Pass::Down* PackDownAvx2(Pass& pass);
// These need HasAvx512Bytes.
Pass::Across* PackAcrossAvx512(Pass& pass);
Pass::Down* PackDownAvx512(Pass& pass);
#endif

}  // namespace feedline::image
