#include "augment/blur_quick.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "augment/gaussian.h"
#include "augment/levels_avx2.h"
#include "image/dispatch.h"

namespace feedline::augment {
namespace {

// Levels get this many bits after the point, so that the sum of two still fits 16 bits.
constexpr int kFractionBits = 7;
// The weights that are left out change a value by a quarter of a level at most, along each axis.
constexpr double kNeglected = 1.0 / 1024;
// The loops work on whole blocks of this many values.
constexpr int64_t kBlock = 32;
// Rows are worked on in groups, so that a value has reached the cache before it is read again.
constexpr int64_t kGroup = 8;

// Each weight is for the sum of two values, in 65,536ths. The centre is added to itself.
std::vector<uint16_t> PairWeights(double sigma) {
  const std::vector<double> exact = GaussianWeights(sigma, kNeglected);
  std::vector<uint16_t> weights(exact.size());
  weights[0] = 32768;
  for (size_t tap = 1; tap < exact.size(); ++tap) {
    weights[tap] = static_cast<uint16_t>(std::lround(exact[tap] * 65536));
    weights[0] -= weights[tap];
  }
  return weights;
}

// The three kinds of lanes do the same arithmetic on a block of values.
struct PlainLanes {
  uint16_t of[kBlock];

  explicit PlainLanes(uint16_t start) { std::fill_n(of, kBlock, start); }
  void Add(const uint16_t* a, const uint16_t* b, uint16_t weight) {
    // As one loop, GCC would merge this with the loop over the weights, and not use vectors.
    uint16_t pairs[kBlock];
    for (int k = 0; k < kBlock; ++k) pairs[k] = a[k] + b[k];
    for (int k = 0; k < kBlock; ++k) of[k] += (uint32_t{pairs[k]} * weight) >> 16;
  }
  void Store(uint16_t* to) const { std::copy_n(of, kBlock, to); }
  void Store(uint8_t* to) const {
    for (int k = 0; k < kBlock; ++k) to[k] = of[k] >> kFractionBits;
  }
  static void Widen(const uint8_t* __restrict from, uint16_t* __restrict to) {
    for (int k = 0; k < kBlock; ++k) to[k] = from[k] << kFractionBits;
  }
};

#if defined(__x86_64__)
struct Avx2Lanes {
  __m256i of[2];

  FEEDLINE_AVX2 explicit Avx2Lanes(uint16_t start) { of[0] = of[1] = _mm256_set1_epi16(start); }
  FEEDLINE_AVX2 void Add(const uint16_t* a, const uint16_t* b, uint16_t weight) {
    for (int k = 0; k < 2; ++k) {
      const __m256i pair = _mm256_add_epi16(avx2::Load(a + 16 * k), avx2::Load(b + 16 * k));
      of[k] = _mm256_add_epi16(of[k], _mm256_mulhi_epu16(pair, _mm256_set1_epi16(weight)));
    }
  }
  FEEDLINE_AVX2 void Store(uint16_t* to) const {
    for (int k = 0; k < 2; ++k) avx2::Store(to + 16 * k, of[k]);
  }
  FEEDLINE_AVX2 void Store(uint8_t* to) const {
    const __m256i bytes = avx2::Narrow(
        {_mm256_srli_epi16(of[0], kFractionBits), _mm256_srli_epi16(of[1], kFractionBits)});
    avx2::Store(to, _mm256_permute4x64_epi64(bytes, 0xd8));
  }
  FEEDLINE_AVX2 static void Widen(const uint8_t* from, uint16_t* to) {
    for (int k = 0; k < 2; ++k) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from) + k);
      avx2::Store(to + 16 * k, _mm256_slli_epi16(_mm256_cvtepu8_epi16(bytes), kFractionBits));
    }
  }
};

struct Avx512Lanes {
  __m512i of;

  FEEDLINE_AVX512 explicit Avx512Lanes(uint16_t start) : of(_mm512_set1_epi16(start)) {}
  FEEDLINE_AVX512 void Add(const uint16_t* a, const uint16_t* b, uint16_t weight) {
    const __m512i pair = _mm512_add_epi16(_mm512_loadu_si512(a), _mm512_loadu_si512(b));
    of = _mm512_add_epi16(of, _mm512_mulhi_epu16(pair, _mm512_set1_epi16(weight)));
  }
  FEEDLINE_AVX512 void Store(uint16_t* to) const { _mm512_storeu_si512(to, of); }
  FEEDLINE_AVX512 void Store(uint8_t* to) const {
    avx2::Store(to, _mm512_maskz_cvtepi16_epi8(~0u, _mm512_srli_epi16(of, kFractionBits)));
  }
  FEEDLINE_AVX512 static void Widen(const uint8_t* from, uint16_t* to) {
    _mm512_storeu_si512(to,
                        _mm512_slli_epi16(_mm512_cvtepu8_epi16(avx2::Load(from)), kFractionBits));
  }
};
#endif

int64_t WholeBlocks(int64_t count) { return (count + kBlock - 1) / kBlock * kBlock; }

// Blurs across each row into a ring of rows, and down from that ring into the result.
class PlaneBlur {
 public:
  PlaneBlur(std::vector<uint16_t> weights, int64_t height, int64_t width)
      : weights_(std::move(weights)),
        radius_(weights_.size() - 1),
        height_(height),
        width_(width),
        stride_(WholeBlocks(width)),
        margin_(WholeBlocks(radius_)) {
    const int64_t ring_rows = std::min(height, 2 * radius_ + 2 * kGroup);
    const int64_t padded_size = margin_ + std::min(height, kGroup) * (stride_ + 2 * margin_);
    memory_.resize(kBlock + padded_size + ring_rows * stride_);
    // Each row begins a cache line.
    padded_ = &memory_[-reinterpret_cast<uintptr_t>(memory_.data()) % 64 / 2 + margin_];
    uint16_t* ring = padded_ - margin_ + padded_size;
    rows_.resize(height + 2 * radius_);
    for (int64_t y = 0, slot = 0; y < height; ++y, slot = slot + 1 == ring_rows ? 0 : slot + 1) {
      rows_[radius_ + y] = ring + slot * stride_;
    }
    for (int64_t tap = 1; tap <= radius_; ++tap) {
      for (const int64_t y : {-tap, height - 1 + tap}) {
        rows_[radius_ + y] = rows_[radius_ + Mirrored(y, height)];
      }
      for (const int64_t x : {-tap, width - 1 + tap}) edges_.emplace_back(x, Mirrored(x, width));
    }
  }

  // The usual radii get loops of their own, whose weights stay in registers.
  template <typename Lanes, int kRadius = 7>
  FEEDLINE_INLINE void Run(const uint8_t* in, uint8_t* out) const {
    if constexpr (kRadius > 0) {
      if (radius_ != kRadius) return Run<Lanes, kRadius - 1>(in, out);
    }
    for (int64_t first = 0, finished = 0; first < height_; first += kGroup) {
      const int64_t stop = std::min(first + kGroup, height_);
      Pad<Lanes>(in + first * width_, stop - first);
      for (int64_t y = first; y < stop; ++y) {
        const uint16_t* row = padded_ + (y - first) * (stride_ + 2 * margin_);
        Convolve<Lanes, kRadius>([=](int64_t tap) { return row + tap; }, rows_[radius_ + y]);
      }
      for (; finished < (stop == height_ ? stop : stop - radius_); ++finished) {
        const uint16_t* const* rows = &rows_[radius_ + finished];
        Convolve<Lanes, kRadius>([=](int64_t tap) { return rows[tap]; }, out + finished * width_);
      }
    }
  }

 private:
  template <typename Lanes>
  FEEDLINE_INLINE void Pad(const uint8_t* in, int64_t rows) const {
    const int64_t width = width_;
    for (int64_t y = 0; y < rows; ++y, in += width) {
      uint16_t* row = padded_ + y * (stride_ + 2 * margin_);
      for (int64_t x = 0; x < width; x += kBlock) Lanes::Widen(in + x, row + x);
      for (const auto& [to, from] : edges_) row[to] = in[from] << kFractionBits;
    }
  }

  // `line(tap)` is the row of values at that distance. `kRadius` is 0 for any radius.
  template <typename Lanes, int kRadius, typename Line, typename Out>
  FEEDLINE_INLINE void Convolve(Line line, Out* out) const {
    const int64_t radius = kRadius > 0 ? kRadius : radius_, width = width_;
    // Each product is rounded down, by a half on average.
    const uint16_t start = (radius + 1) / 2 + (sizeof(Out) == 1 ? 1 << (kFractionBits - 1) : 0);
    // A store to `out` could change anything but local copies, as far as the compiler knows.
    uint16_t few[kRadius + 1];
    std::copy_n(weights_.data(), kRadius + 1, few);
    const uint16_t* weights = kRadius > 0 ? few : weights_.data();
    for (int64_t x = 0; x < width; x += kBlock) {
      Lanes sum(start);
      for (int64_t tap = 0; tap <= radius; ++tap) {
        sum.Add(line(-tap) + x, line(tap) + x, weights[tap]);
      }
      sum.Store(out + x);
    }
  }

  std::vector<uint16_t> weights_;
  int64_t radius_, height_, width_;
  int64_t stride_, margin_;  // A padded row has a margin on each side.
  std::vector<uint16_t> memory_;
  uint16_t* padded_;
  std::vector<uint16_t*> rows_;  // where each row is in the ring, from `-radius_` on
  std::vector<std::pair<int64_t, int64_t>> edges_;  // each place in a margin, and its source
};

#if defined(__x86_64__)
FEEDLINE_AVX2 void RunAvx2(const PlaneBlur& blur, const uint8_t* in, uint8_t* out) {
  blur.Run<Avx2Lanes>(in, out);
}

FEEDLINE_AVX512 void RunAvx512(const PlaneBlur& blur, const uint8_t* in, uint8_t* out) {
  blur.Run<Avx512Lanes>(in, out);
}
#endif

void Run(const PlaneBlur& blur, const uint8_t* in, uint8_t* out) {
#if defined(__x86_64__)
  if (image::HasAvx512()) return RunAvx512(blur, in, out);
  if (image::HasVectors()) return RunAvx2(blur, in, out);
#endif
  blur.Run<PlainLanes>(in, out);
}

}  // namespace

void BlurQuickly(double sigma, const Picture& in, const Picture& out) {
  std::vector<uint16_t> weights = PairWeights(sigma);
  if (weights.size() == 1) {
    for (int64_t c = 0; c < in.channels; ++c) std::copy_n(in.plane(c), in.pixels(), out.plane(c));
    return;
  }
  const PlaneBlur blur(std::move(weights), in.height, in.width);
  for (int64_t c = 0; c < in.channels; ++c) Run(blur, in.plane(c), out.plane(c));
}

}  // namespace feedline::augment
