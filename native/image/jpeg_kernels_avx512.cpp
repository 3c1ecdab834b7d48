#if defined(__x86_64__)

#include "image/intrinsics.h"
#include "image/jpeg_kernels.h"

#define TARGET FEEDLINE_AVX512
#define MM(name) _mm512_##name

namespace feedline::image {
namespace {

using Vector = __m512i;

TARGET inline Vector Load(const void* from) { return _mm512_loadu_si512(from); }
TARGET inline void Store(void* to, Vector bytes) { _mm512_storeu_si512(to, bytes); }

TARGET inline Vector LoadAsWords(const uint8_t* from) {
  return _mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

TARGET inline Vector Repeat(const uint16_t* words) {
  return _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(words)));
}

TARGET inline bool AnyNegativeWord(Vector words) { return _mm512_movepi16_mask(words) != 0; }

// Vector i gets row i of each of four blocks.
TARGET inline void LoadBlocks(const Block* blocks, Vector (&rows)[8]) {
  for (int top = 0; top < 8; top += 4) {
    Vector in[4];
    for (int i = 0; i < 4; ++i) in[i] = Load(blocks[i] + 8 * top);
    const Vector upper[] = {_mm512_shuffle_i64x2(in[0], in[1], 0x44),
                            _mm512_shuffle_i64x2(in[2], in[3], 0x44)};
    const Vector lower[] = {_mm512_shuffle_i64x2(in[0], in[1], 0xee),
                            _mm512_shuffle_i64x2(in[2], in[3], 0xee)};
    rows[top] = _mm512_shuffle_i64x2(upper[0], upper[1], 0x88);
    rows[top + 1] = _mm512_shuffle_i64x2(upper[0], upper[1], 0xdd);
    rows[top + 2] = _mm512_shuffle_i64x2(lower[0], lower[1], 0x88);
    rows[top + 3] = _mm512_shuffle_i64x2(lower[0], lower[1], 0xdd);
  }
}

// Each 16 bytes hold two rows of a block.
TARGET inline void StoreTwoRows(Vector bytes, uint8_t* out, size_t stride) {
  const Vector rows = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), bytes);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm512_castsi512_si256(rows));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + stride), _mm512_extracti64x4_epi64(rows, 1));
}

}  // namespace
}  // namespace feedline::image

#include "image/jpeg_kernel_bodies.h"

const feedline::image::JpegKernels feedline::image::kJpegKernelsAvx512 = kKernels;

#endif
