// The JPEG kernels for a vector of any width. Each 16 bytes of a vector work on their own.
//
// The file that includes this first defines TARGET, the instruction set; MM(name), the intrinsic;
// the type Vector; and the functions that move data between a vector's parts and memory.
#pragma once

namespace feedline::image {
namespace {

#define KERNEL TARGET FEEDLINE_INLINE inline

constexpr size_t kBytes = sizeof(Vector), kBlocks = kBytes / 16;

// Each pair of words in `pairs` times (first, second).
KERNEL Vector Dot(Vector pairs, int first, int second) {
  const uint32_t both = (first & 0xffff) | static_cast<uint32_t>(second) << 16;
  return MM(madd_epi16)(pairs, MM(set1_epi32)(both));
}

// The transform of libjpeg, multiplied out. Its sums are of integers, so their order is free.
// `pairs` interleaves the inputs 0 and 4, 2 and 6, 1 and 3, and 5 and 7.
template <int kShift>
KERNEL void TransformPairs(const Vector (&pairs)[4], Vector (&out)[8]) {
  constexpr int kOdd[4][4] = {{11363, 9633, 6437, 2260},
                              {9633, -2259, -11362, -6436},
                              {6437, -11362, 2261, 9633},
                              {2260, -6436, 9633, -11363}};
  const Vector half = MM(set1_epi32)(1 << (kShift - 1));
  const Vector sum = MM(add_epi32)(Dot(pairs[0], 8192, 8192), half);
  const Vector difference = MM(add_epi32)(Dot(pairs[0], 8192, -8192), half);
  const Vector outer = Dot(pairs[1], 10703, 4433), inner = Dot(pairs[1], 4433, -10704);
  const Vector even[] = {MM(add_epi32)(sum, outer), MM(add_epi32)(difference, inner),
                         MM(sub_epi32)(difference, inner), MM(sub_epi32)(sum, outer)};
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Vector odd =
        MM(add_epi32)(Dot(pairs[2], kOdd[i][0], kOdd[i][1]), Dot(pairs[3], kOdd[i][2], kOdd[i][3]));
    out[i] = MM(srai_epi32)(MM(add_epi32)(even[i], odd), kShift);
    out[7 - i] = MM(srai_epi32)(MM(sub_epi32)(even[i], odd), kShift);
  }
}

// The inverse DCT down the eight vectors of words.
template <int kShift>
KERNEL void Transform(Vector (&v)[8]) {
  Vector left[8], right[8];
  TransformPairs<kShift>({MM(unpacklo_epi16)(v[0], v[4]), MM(unpacklo_epi16)(v[2], v[6]),
                          MM(unpacklo_epi16)(v[1], v[3]), MM(unpacklo_epi16)(v[5], v[7])},
                         left);
  TransformPairs<kShift>({MM(unpackhi_epi16)(v[0], v[4]), MM(unpackhi_epi16)(v[2], v[6]),
                          MM(unpackhi_epi16)(v[1], v[3]), MM(unpackhi_epi16)(v[5], v[7])},
                         right);
  for (int i = 0; i < 8; ++i) v[i] = MM(packs_epi32)(left[i], right[i]);
}

// Interleaving the first half of the vectors with the second, three times over, transposes them.
KERNEL void TransposeWords(Vector (&v)[8]) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Vector mixed[8];
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] = MM(unpacklo_epi16)(v[i], v[i + 4]);
      mixed[2 * i + 1] = MM(unpackhi_epi16)(v[i], v[i + 4]);
    }
    for (int i = 0; i < 8; ++i) v[i] = mixed[i];
  }
}

// The same for bytes, with two rows of eight to each 16 bytes.
KERNEL void TransposeBytes(Vector (&v)[4]) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Vector mixed[4];
    for (int i = 0; i < 2; ++i) {
      mixed[2 * i] = MM(unpacklo_epi8)(v[i], v[i + 2]);
      mixed[2 * i + 1] = MM(unpackhi_epi8)(v[i], v[i + 2]);
    }
    for (int i = 0; i < 4; ++i) v[i] = mixed[i];
  }
}

// A word's top bit is set if it is outside [-2^14, 2^14) in any vector. Inside that range neither
// libjpeg's sums of two words overflow, nor any sum of products.
KERNEL Vector TooLarge(const Vector (&v)[8]) {
  Vector marks{};
  for (const Vector words : v) marks |= MM(add_epi16)(words, MM(set1_epi16)(1 << 14));
  return marks;
}

// From coefficients to transposed samples around 0.
KERNEL void InvertAccurately(Vector (&v)[8], Vector& marks) {
  marks |= TooLarge(v);
  Transform<11>(v);
  marks |= TooLarge(v);
  TransposeWords(v);
  Transform<18>(v);
}

KERNEL Vector Add(Vector words, Vector others) { return MM(add_epi16)(words, others); }
KERNEL Vector Subtract(Vector words, Vector others) { return MM(sub_epi16)(words, others); }

// Words times `factor` / 256, rounded down. Marks the words that are outside [-2^13, 2^13).
KERNEL Vector Scale(Vector words, int factor, Vector& marks) {
  marks |= MM(add_epi16)(words, MM(set1_epi16)(1 << 13));
  return MM(mulhi_epi16)(MM(slli_epi16)(words, 2), MM(set1_epi16)(factor * 64));
}

// The transform of Arai, Agui and Nakajima down the eight vectors, with libjpeg's five roundings.
KERNEL void TransformFast(Vector (&v)[8], Vector& marks) {
  const Vector sum = Add(v[0], v[4]), difference = Subtract(v[0], v[4]), outer = Add(v[2], v[6]);
  const Vector inner = Subtract(Scale(Subtract(v[2], v[6]), 362, marks), outer);
  const Vector even[] = {Add(sum, outer), Add(difference, inner), Subtract(difference, inner),
                         Subtract(sum, outer)};
  const Vector sum17 = Add(v[1], v[7]), difference17 = Subtract(v[1], v[7]);
  const Vector sum53 = Add(v[5], v[3]), difference53 = Subtract(v[5], v[3]);
  const Vector shared = Scale(Add(difference17, difference53), 473, marks);
  Vector odd[4];
  odd[0] = Add(sum17, sum53);
  odd[1] = Subtract(Add(Subtract(Scale(difference53, -413, marks), difference53), shared), odd[0]);
  odd[2] = Subtract(Scale(Subtract(sum17, sum53), 362, marks), odd[1]);
  odd[3] = Subtract(Subtract(shared, Scale(difference17, 277, marks)), odd[2]);
  for (int i = 0; i < 4; ++i) {
    v[i] = Add(even[i], odd[i]);
    v[7 - i] = Subtract(even[i], odd[i]);
  }
}

KERNEL void InvertFast(Vector (&v)[8], Vector& marks) {
  Vector wide{};
  TransformFast(v, wide);
  TransposeWords(v);
  TransformFast(v, wide);
  for (Vector& words : v) words = MM(srai_epi16)(words, 5);
  marks |= wide | MM(slli_epi16)(wide, 1);
}

template <bool kFast>
TARGET bool Invert(Block* blocks, size_t count, const uint16_t* factors, uint8_t* out,
                   size_t stride) {
  Vector marks{};
  for (size_t block = 0; block < count; block += kBlocks, out += 8 * kBlocks) {
    Vector v[8];
    LoadBlocks(blocks + block, v);
    for (size_t i = 0; i < 8; ++i) {
      Store(reinterpret_cast<uint8_t*>(blocks + block) + i * kBytes, Vector{});
      v[i] = MM(mullo_epi16)(v[i], Repeat(factors + 8 * i));
    }
    kFast ? InvertFast(v, marks) : InvertAccurately(v, marks);
    Vector rows[4];
    for (int i = 0; i < 4; ++i) {
      rows[i] = MM(packs_epi16)(v[2 * i], v[2 * i + 1]) ^ MM(set1_epi8)(-128);
    }
    TransposeBytes(rows);
    for (size_t i = 0; i < 4; ++i) StoreTwoRows(rows[i], out + 2 * i * stride, stride);
  }
  return !AnyNegativeWord(marks);
}

KERNEL Vector Thrice(Vector words) { return MM(add_epi16)(MM(add_epi16)(words, words), words); }

KERNEL Vector MixRows(const uint8_t* near, const uint8_t* far) {
  return MM(add_epi16)(Thrice(LoadAsWords(near)), LoadAsWords(far));
}

// A pixel is 3/4 of the nearer sample and 1/4 of the other. The rounding alternates.
TARGET void Widen(const uint8_t* near, const uint8_t* far, size_t samples, uint8_t* out) {
  const Vector left_rounding = MM(set1_epi16)(far ? 8 : 4);
  const Vector right_rounding = MM(set1_epi16)(far ? 7 : 8);
  if (far == nullptr) far = near;
  for (size_t i = 0; i < samples; i += kBytes / 2) {
    const Vector own = Thrice(MixRows(near + i, far + i));
    const Vector left = MM(add_epi16)(own, MixRows(near + i - 1, far + i - 1));
    const Vector right = MM(add_epi16)(own, MixRows(near + i + 1, far + i + 1));
    Store(out + 2 * i,
          MM(srli_epi16)(MM(add_epi16)(left, left_rounding), 4) |
              MM(slli_epi16)(MM(srli_epi16)(MM(add_epi16)(right, right_rounding), 4), 8));
  }
}

TARGET void Double(const uint8_t* in, size_t samples, uint8_t* out) {
  for (size_t i = 0; i < samples; i += kBytes / 2) {
    const Vector words = LoadAsWords(in + i);
    Store(out + 2 * i, words | MM(slli_epi16)(words, 8));
  }
}

// libjpeg's factors have 16 bits after the point. Each is split here into a whole number and a
// part that fits in a word. Those for red and blue have 15 bits, and give the same 256 results.
KERNEL void WordsToRgb(Vector luma, Vector cb, Vector cr, Vector (&rgb)[3]) {
  cb = MM(sub_epi16)(cb, MM(set1_epi16)(128));
  cr = MM(sub_epi16)(cr, MM(set1_epi16)(128));
  Vector green[] = {MM(unpacklo_epi16)(cb, cr), MM(unpackhi_epi16)(cb, cr)};
  for (Vector& part : green) {
    part = MM(srai_epi32)(MM(add_epi32)(Dot(part, -22554, 18734), MM(set1_epi32)(1 << 15)), 16);
  }
  rgb[0] = MM(add_epi16)(MM(add_epi16)(luma, cr), MM(mulhrs_epi16)(cr, MM(set1_epi16)(13173)));
  rgb[1] = MM(add_epi16)(MM(sub_epi16)(luma, cr), MM(packs_epi32)(green[0], green[1]));
  rgb[2] = MM(add_epi16)(MM(add_epi16)(luma, MM(add_epi16)(cb, cb)),
                         MM(mulhrs_epi16)(cb, MM(set1_epi16)(-7471)));
}

TARGET void ToRgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, size_t width,
                  uint8_t* red, uint8_t* green, uint8_t* blue) {
  const Vector zero{};
  for (size_t x = 0; x < width; x += kBytes) {
    const Vector y = Load(luma + x), b = Load(cb + x), r = Load(cr + x);
    Vector low[3], high[3];
    WordsToRgb(MM(unpacklo_epi8)(y, zero), MM(unpacklo_epi8)(b, zero), MM(unpacklo_epi8)(r, zero),
               low);
    WordsToRgb(MM(unpackhi_epi8)(y, zero), MM(unpackhi_epi8)(b, zero), MM(unpackhi_epi8)(r, zero),
               high);
    Store(red + x, MM(packus_epi16)(low[0], high[0]));
    Store(green + x, MM(packus_epi16)(low[1], high[1]));
    Store(blue + x, MM(packus_epi16)(low[2], high[2]));
  }
}

constexpr JpegKernels kKernels{Invert<false>, Invert<true>, Widen, Double, ToRgb};

}  // namespace
}  // namespace feedline::image
