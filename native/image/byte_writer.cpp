#include "image/byte_writer.h"

#include <algorithm>

#include "image/intrinsics.h"
#include "image/kernels.h"

namespace feedline::image {
namespace {

// A scale or a bias is one number for a plane, and one for each value of an interleaved row.
FEEDLINE_INLINE inline float At(float factor, size_t) { return factor; }
FEEDLINE_INLINE inline float At(const float* factors, size_t i) { return factors[i]; }

#if defined(__x86_64__)

FEEDLINE_AVX2 inline __m256 Eight(float factor, size_t) { return _mm256_set1_ps(factor); }
FEEDLINE_AVX2 inline __m256 Eight(const float* factors, size_t i) {
  return _mm256_loadu_ps(factors + i);
}

template <bool kHalf, typename Factor>
FEEDLINE_AVX2 FEEDLINE_INLINE inline void ConvertEight(const uint8_t* in, size_t i, Factor scale,
                                                       Factor bias, uint8_t* out) {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(in + i));
  const __m256 values =
      _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes)) * Eight(scale, i) + Eight(bias, i);
  if constexpr (kHalf) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 2 * i),
                     _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  } else {
    _mm256_storeu_ps(reinterpret_cast<float*>(out + 4 * i), values);
  }
}

// A row has at least 8 values, and its last step may overlap the one before.
template <bool kHalf, typename Factor>
FEEDLINE_AVX2 void ConvertAvx2(ConstPlanes in, size_t rows, size_t size, Factor scale, Factor bias,
                               Planes out) {
  for (size_t row = 0; row < rows; ++row) {
    const uint8_t* levels = in.At(row, 0);
    uint8_t* values = out.At(row, 0);
    // A batch is seldom in the cache. The place of the next strip is fetched while it is made.
    const uintptr_t later = reinterpret_cast<uintptr_t>(values) + rows * out.row_stride;
#pragma GCC unroll 2
    for (size_t i = 0; i < size - 8; i += 8) {
      __builtin_prefetch(reinterpret_cast<const void*>(later + i * (kHalf ? 2 : 4)), 1, 2);
      ConvertEight<kHalf>(levels, i, scale, bias, values);
    }
    ConvertEight<kHalf>(levels, size - 8, scale, bias, values);
  }
}

#endif

}  // namespace

void ByteWriter::Start(const Plan& plan, const Format& format, uint8_t* out) {
  format_ = &format;
  width_ = plan.x.size;
  planar_ = format.planar || format.channels == 1;
  const ptrdiff_t row_bytes =
      plan.canvas_width * (planar_ ? 1 : format.channels) * format.sample_size;
  out_ = {out, row_bytes, planar_ ? plan.canvas_height * row_bytes : 0};
  if (planar_ || format.scale.empty()) return;
  const size_t size = width_ * format.channels;
  float *scales = affine_.Reserve(2 * size), *biases = scales + size;
  for (size_t c = 0; c < format.channels; ++c) {
    for (size_t i = c; i < size; i += format.channels) {
      scales[i] = format.scale[c];
      biases[i] = format.bias[c];
    }
  }
  scales_ = scales;
  biases_ = biases;
}

template <typename Factor>
void ByteWriter::Convert(ConstPlanes in, size_t rows, size_t size, Factor scale, Factor bias,
                         Planes out) {
  const Sample sample = format_->sample;
#if defined(__x86_64__)
  if (size >= 8 && HasVectors()) {
    if (sample == Sample::kFloat32) return ConvertAvx2<false>(in, rows, size, scale, bias, out);
    if (sample == Sample::kFloat16) return ConvertAvx2<true>(in, rows, size, scale, bias, out);
  }
#endif
  for (size_t row = 0; row < rows; ++row) {
    const uint8_t* levels = in.At(row, 0);
    float* values = sample == Sample::kFloat32 ? reinterpret_cast<float*>(out.At(row, 0))
                                               : floats_.Reserve(size);
    Vectorized([=]() FEEDLINE_INLINE {
      for (size_t i = 0; i < size; ++i) values[i] = levels[i] * At(scale, i) + At(bias, i);
    });
    if (sample != Sample::kFloat32) Narrow(values, size, sample, out.At(row, 0));
  }
}

void ByteWriter::Write(ConstPlanes in, size_t rows) {
  const Format& format = *format_;
  const Extent extent{rows, width_, format.channels};
  const bool scaled = !format.scale.empty();
  if (format.sample == Sample::kUint8 && !scaled) {
    planar_ ? CopyPlanes(in, extent, out_) : JoinPixels(in, extent, out_.data, out_.row_stride);
  } else if (planar_) {
    for (size_t c = 0; c < format.channels; ++c) {
      Convert({in.At(0, c), in.row_stride, 0}, rows, width_, scaled ? format.scale[c] : 1.0f,
              scaled ? format.bias[c] : 0.0f, {out_.At(0, c), out_.row_stride, 0});
    }
  } else {
    const ptrdiff_t size = width_ * format.channels;
    uint8_t* pixels = pixels_.Reserve(rows * size);
    JoinPixels(in, extent, pixels, size);
    scaled ? Convert({pixels, size, 0}, rows, size, scales_, biases_, out_)
           : Convert({pixels, size, 0}, rows, size, 1.0f, 0.0f, out_);
  }
  out_ = out_.From(rows);
}

}  // namespace feedline::image
