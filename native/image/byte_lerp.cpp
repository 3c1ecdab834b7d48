#include "image/byte_lerp.h"

#include <algorithm>

#include "image/intrinsics.h"
#include "image/kernels.h"
#include "image/rows.h"

namespace feedline::image {

#if defined(__x86_64__)

static_assert(kRowSlack >= 16 && kLineSlack >= 8);

bool ByteLerp::Prepare(const Taps& taps, size_t channels) {
  // The tables take more memory than a line, and would not stay in the cache.
  constexpr size_t kMostValues = 1 << 15;
  const size_t values = taps.size() * channels;
  if (!HasVectors() || values > kMostValues) return false;
  groups_.resize((values + 7) / 8);
  starts_.resize(2 * groups_.size());
  size_t x = 0, c = 0;
  for (size_t half = 0; half < starts_.size(); ++half) {
    Group& group = groups_[half / 2];
    const size_t lane = half % 2 * 4;
    size_t lefts[4];
    for (size_t i = 0; i < 4; ++i) {
      // The last group is filled up with the last pixel.
      lefts[i] = taps.first[x] * channels + c;
      group.shares[lane + i] = taps.weights[x];
      if (++c == channels) {
        c = 0;
        x = std::min(x + 1, taps.size() - 1);
      }
    }
    starts_[half] = *std::min_element(lefts, lefts + 4);
    for (size_t i = 0; i < 4; ++i) {
      const size_t left = lefts[i] - starts_[half], right = left + channels;
      if (right >= 16) return false;
      group.picks[lane + i] = 0x80008000 | left | right << 16;
    }
  }
  return true;
}

void ByteLerp::Across(const uint8_t* row, float* out) const {
  const Group* const groups = groups_.data();
  const size_t* const starts = starts_.data();
  WithAvx2([=, count = groups_.size()]() FEEDLINE_AVX2 FEEDLINE_INLINE {
#pragma GCC unroll 2
    for (size_t i = 0; i < count; ++i) {
      const __m256i bytes =
          _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(row + starts[2 * i + 1]),
                              reinterpret_cast<const __m128i*>(row + starts[2 * i]));
      const __m256i pairs =
          _mm256_shuffle_epi8(bytes, *reinterpret_cast<const __m256i*>(groups[i].picks));
      const __m256 left = _mm256_cvtepi32_ps(pairs & _mm256_set1_epi32(0xffff));
      const __m256 rise = _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi32(0x1ffff)));
      _mm256_storeu_ps(out + 8 * i, left + rise * _mm256_load_ps(groups[i].shares));
    }
  });
}

#else

bool ByteLerp::Prepare(const Taps&, size_t) { return false; }
void ByteLerp::Across(const uint8_t*, float*) const {}

#endif

}  // namespace feedline::image
