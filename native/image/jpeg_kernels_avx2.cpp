#if defined(__x86_64__)

#include "image/intrinsics.h"
#include "image/jpeg_kernels.h"

#define TARGET FEEDLINE_AVX2
#define MM(name) _mm256_##name

namespace feedline::image {
namespace {

using Vector = __m256i;

TARGET inline __m128i LoadPart(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

TARGET inline Vector Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const Vector*>(from));
}

TARGET inline void Store(void* to, Vector bytes) {
  _mm256_storeu_si256(static_cast<Vector*>(to), bytes);
}

TARGET inline Vector LoadAsWords(const uint8_t* from) {
  return _mm256_cvtepu8_epi16(LoadPart(from));
}

TARGET inline Vector Repeat(const uint16_t* words) {
  return _mm256_broadcastsi128_si256(LoadPart(words));
}

TARGET inline bool AnyNegativeWord(Vector words) {
  return (_mm256_movemask_epi8(words) & 0xaaaaaaaa) != 0;
}

// Vector i gets row i of each of two blocks.
TARGET inline void LoadBlocks(const Block* blocks, Vector (&rows)[8]) {
  for (int i = 0; i < 8; ++i) {
    rows[i] = _mm256_setr_m128i(LoadPart(blocks[0] + 8 * i), LoadPart(blocks[1] + 8 * i));
  }
}

// Each 16 bytes hold two rows of a block.
TARGET inline void StoreTwoRows(Vector bytes, uint8_t* out, size_t stride) {
  _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(out + stride), reinterpret_cast<__m128i*>(out),
                       _mm256_permute4x64_epi64(bytes, 0xd8));
}

}  // namespace
}  // namespace feedline::image

#include "image/jpeg_kernel_bodies.h"

const feedline::image::JpegKernels feedline::image::kJpegKernelsAvx2 = kKernels;

#endif
