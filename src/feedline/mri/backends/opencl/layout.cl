// Between the user's arrays, (coils, entries), and the transform's, (entries, lanes). One
// work-item takes an entry: neighbours touch the user's array side by side, and each touches one
// unbroken run of the other. Lanes past `coils` are zero. `*_start` counts rows of `count`.

// With `maps`, every coil sees the same row of `images`. Without, each has a row of its own.
KERNEL expand(uint count, global const cplx* restrict images, uint image_start,
              global const cplx* restrict maps, uint map_start, global const real* restrict scale,
              global cplx* restrict out, uint coils, uint lanes) {
  size_t pixel = get_global_id(0);
  if (pixel >= count) return;
  real factor = scale ? scale[pixel] : 1;
  images += (size_t)image_start * count + pixel;
  out += pixel * lanes;
  for (size_t coil = 0; coil < coils; ++coil) {
    out[coil] = maps ? times(*images * factor, maps[(map_start + coil) * count + pixel])
                     : images[coil * count] * factor;
  }
  for (uint lane = coils; lane < lanes; ++lane) out[lane] = 0;
}

// The adjoint of `expand`. Groups of coils after the first add to the image.
KERNEL combine(uint count, global cplx* restrict images, uint image_start,
               global const cplx* restrict maps, uint map_start, global const real* restrict scale,
               global const cplx* restrict in, uint coils, uint lanes) {
  size_t pixel = get_global_id(0);
  if (pixel >= count) return;
  real factor = scale ? scale[pixel] : 1;
  images += (size_t)image_start * count + pixel;
  in += pixel * lanes;
  if (!maps) {
    for (size_t coil = 0; coil < coils; ++coil) images[coil * count] = in[coil] * factor;
    return;
  }
  cplx sum = 0;
  for (size_t coil = 0; coil < coils; ++coil) {
    sum += times(in[coil], conjugate(maps[(map_start + coil) * count + pixel]));
  }
  *images = map_start ? *images + sum * factor : sum * factor;
}

// `places` holds each sample's place in the transform's array: its rank, or its cell.
KERNEL scatter_samples(uint count, global const cplx* restrict data, uint data_start,
                       global const uint* restrict places, global cplx* restrict values, uint coils,
                       uint lanes) {
  size_t sample = get_global_id(0);
  if (sample >= count) return;
  data += (size_t)data_start * count + sample;
  values += (size_t)places[sample] * lanes;
  for (size_t coil = 0; coil < coils; ++coil) values[coil] = data[coil * count];
  for (uint lane = coils; lane < lanes; ++lane) values[lane] = 0;
}

KERNEL gather_samples(uint count, global cplx* restrict data, uint data_start,
                      global const uint* restrict places, global const cplx* restrict values,
                      uint coils, uint lanes) {
  size_t sample = get_global_id(0);
  if (sample >= count) return;
  data += (size_t)data_start * count + sample;
  values += (size_t)places[sample] * lanes;
  for (size_t coil = 0; coil < coils; ++coil) data[coil * count] = values[coil];
}
