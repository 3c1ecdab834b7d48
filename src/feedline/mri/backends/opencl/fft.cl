// One pass of a Stockham FFT along the middle axis of an array (outer, length, inner).
//
// The first pass of a forward transform reads an axis of only `stored_in` entries, as if it were
// padded with zeros, and the last pass of a backward one writes only `stored_out`. So padding
// is never stored, and lines that hold nothing else are never transformed. Entry 0 is stored at
// `shift_in` and `shift_out`, so that centring costs no pass either.

#define INLINE static inline __attribute__((always_inline))

// Where entry `index` of the full axis is stored; past the stored entries if it is padding.
INLINE uint place(uint index, uint length, uint shift) {
  uint shifted = index + shift;
  return shifted >= length ? shifted - length : shifted;
}

INLINE pack rotated(pack v, cplx root, real sign) {
  return v * root.x + times_i(v) * (sign * root.y);
}

INLINE void dft2(pack* a, pack* b) {
  pack difference = *a - *b;
  *a += *b;
  *b = difference;
}

INLINE void dft3(pack* v, real sign) {
  pack sum = v[1] + v[2];
  pack side = times_i(v[1] - v[2]) * (sign * (real)SIN_THIRD);
  pack middle = v[0] - sum * (real)0.5f;
  v[0] += sum;
  v[1] = middle + side;
  v[2] = middle - side;
}

INLINE void dft4(pack* a, pack* b, pack* c, pack* d, real sign) {
  dft2(a, c);
  dft2(b, d);
  pack even = *b, odd = times_i(*d) * sign;
  *b = *c + odd;
  *d = *c - odd;
  *c = *a - even;
  *a += even;
}

INLINE void dft5(pack* v, real sign) {
  dft2(v + 1, v + 4);
  dft2(v + 2, v + 3);
  pack near = v[0] + v[1] * (real)COS_FIFTH + v[2] * (real)COS_TWO_FIFTHS;
  pack far = v[0] + v[1] * (real)COS_TWO_FIFTHS + v[2] * (real)COS_FIFTH;
  pack near_side = times_i(v[4] * (real)SIN_FIFTH + v[3] * (real)SIN_TWO_FIFTHS) * sign;
  pack far_side = times_i(v[4] * (real)SIN_TWO_FIFTHS - v[3] * (real)SIN_FIFTH) * sign;
  v[0] += v[1] + v[2];
  v[1] = near + near_side;
  v[4] = near - near_side;
  v[2] = far + far_side;
  v[3] = far - far_side;
}

// 2 and 3 have no common factor, so taking the inputs in this order needs no twiddles.
INLINE void dft6(pack* v, real sign) {
  pack even[3] = {v[0], v[2], v[4]}, odd[3] = {v[3], v[5], v[1]};
  dft3(even, sign);
  dft3(odd, sign);
#pragma unroll
  for (int k = 0; k < 6; ++k) v[k] = k % 2 ? even[k % 3] - odd[k % 3] : even[k % 3] + odd[k % 3];
}

INLINE void dft8(pack* v, real sign) {
  dft4(v, v + 2, v + 4, v + 6, sign);
  dft4(v + 1, v + 3, v + 5, v + 7, sign);
  pack even[4] = {v[0], v[2], v[4], v[6]};
  pack odd[4] = {v[1], (times_i(v[3]) * sign + v[3]) * (real)SIN_EIGHTH, times_i(v[5]) * sign,
                 (times_i(v[7]) * sign - v[7]) * (real)SIN_EIGHTH};
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    v[k] = even[k] + odd[k];
    v[k + 4] = even[k] - odd[k];
  }
}

// `roots[k * ninth]` is exp(2 pi i k / 9).
INLINE void dft9(pack* v, real sign, global const cplx* roots, uint ninth) {
  pack columns[9];
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    pack row[3] = {v[a], v[a + 3], v[a + 6]};
    dft3(row, sign);
#pragma unroll
    for (int b = 0; b < 3; ++b) {
      columns[3 * b + a] = a * b ? rotated(row[b], roots[a * b * ninth], sign) : row[b];
    }
  }
#pragma unroll
  for (int b = 0; b < 3; ++b) {
    dft3(columns + 3 * b, sign);
#pragma unroll
    for (int a = 0; a < 3; ++a) v[3 * a + b] = columns[3 * b + a];
  }
}

// `done` is the product of the earlier passes' radices, `roots[k]` is exp(2 pi i k / length),
// and `sign` is that of the exponent. A macro, so that each radix has loops of a fixed length.
#define PASS(RADIX, BUTTERFLY)                                                              \
  {                                                                                         \
    uint stride = length / RADIX, line = item / inner;                                      \
    uint within = item - line * inner, outer = line / stride, j = line - outer * stride;    \
    uint block = j / done, k = j - block * done, root = k * (stride / done);                \
    in += (size_t)outer * stored_in * inner + within;                                       \
    out += (size_t)outer * stored_out * inner + within;                                     \
    pack v[RADIX];                                                                          \
    _Pragma("unroll") for (uint r = 0; r < RADIX; ++r) {                                    \
      uint from = place(j + r * stride, length, shift_in);                                  \
      v[r] = from < stored_in ? in[(size_t)from * inner] : (pack)(0);                       \
      if (r > 0) v[r] = rotated(v[r], roots[r * root], sign);                               \
    }                                                                                       \
    BUTTERFLY;                                                                              \
    _Pragma("unroll") for (uint r = 0; r < RADIX; ++r) {                                    \
      uint to = place((block * RADIX + r) * done + k, length, shift_out);                   \
      if (to < stored_out) out[(size_t)to * inner] = v[r];                                  \
    }                                                                                       \
  }

KERNEL fft_pass(uint count, global const pack* restrict in, global pack* restrict out,
                global const cplx* restrict roots, uint inner, uint radix, uint done, uint length,
                uint stored_in, uint shift_in, uint stored_out, uint shift_out, real sign) {
  uint item = get_global_id(0);
  if (item >= count) return;
  if (radix == 8) PASS(8, dft8(v, sign))
  else if (radix == 9) PASS(9, dft9(v, sign, roots, stride))
  else if (radix == 6) PASS(6, dft6(v, sign))
  else if (radix == 4) PASS(4, dft4(v, v + 1, v + 2, v + 3, sign))
  else if (radix == 3) PASS(3, dft3(v, sign))
  else if (radix == 5) PASS(5, dft5(v, sign))
  else PASS(2, dft2(v, v + 1))
}

// A pass of any radix, on an axis without padding. A work-item sums one entry of the output.
KERNEL prime_pass(uint count, global const pack* restrict in, global pack* restrict out,
                  global const cplx* restrict roots, uint inner, uint radix, uint done, uint length,
                  uint stored_in, uint shift_in, uint stored_out, uint shift_out, real sign) {
  uint item = get_global_id(0);
  if (item >= count) return;
  uint line = item / inner, within = item - line * inner, outer = line / length;
  uint to = line - outer * length, span = radix * done, block = to / span;
  uint stride = length / radix, from = place(block * done + to % done, length, shift_in);
  // One root is both the twiddle and the butterfly's factor.
  uint step = (to - block * span) * (stride / done), root = 0;
  in += (size_t)outer * stored_in * inner + within;
  pack cosines = 0, sines = 0;
  for (uint r = 0; r < radix; ++r) {
    pack value = in[(size_t)from * inner];
    cosines += value * roots[root].x;
    sines += value * roots[root].y;
    from = place(from, length, stride);
    root = place(root, length, step);
  }
  out += ((size_t)outer * stored_out + place(to, length, shift_out)) * inner + within;
  *out = cosines + times_i(sines) * sign;
}

// Multiplies along the middle axis by `factors`, or by their conjugates if `sign` is negative.
KERNEL modulate(uint count, global const pack* restrict in, global pack* restrict out,
                global const cplx* restrict factors, uint inner, uint length, real sign) {
  uint item = get_global_id(0);
  if (item < count) out[item] = rotated(in[item], factors[item / inner % length], sign);
}
