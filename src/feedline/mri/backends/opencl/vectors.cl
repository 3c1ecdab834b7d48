// The solvers' arithmetic. A vector has one row of `length` entries for each problem, and
// scalars have one entry for each. `Space` states what every operation means.

// A row is cut into `parts` stretches. A work-group sums one, always in the same order.
KERNEL inner_parts(uint count, global const cplx* a, global const cplx* b,
                   global real* restrict sums, uint length, uint parts) {
  local real shared[GROUP];
  uint group = get_group_id(0), me = get_local_id(0), problem = group / parts;
  uint stretch = (length + parts - 1) / parts, start = (group - problem * parts) * stretch;
  uint stop = min(start + stretch, length);
  size_t row = (size_t)problem * length;
  real sum = 0;
  for (uint i = start + me; i < stop; i += GROUP) {
    cplx product = a[row + i] * b[row + i];
    sum += product.x + product.y;
  }
  shared[me] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (me == 0) {
    for (uint i = 1; i < GROUP; ++i) sum += shared[i];
    sums[group] = sum;
  }
}

KERNEL inner_total(uint count, global const real* restrict sums, global real* restrict out,
                   uint parts) {
  uint problem = get_global_id(0);
  if (problem >= count) return;
  real sum = 0;
  for (uint i = 0; i < parts; ++i) sum += sums[problem * parts + i];
  out[problem] = sum;
}

KERNEL ratio(uint count, global const real* above, global const real* below,
             global real* restrict out) {
  uint i = get_global_id(0);
  if (i < count) out[i] = below[i] > 0 ? above[i] / below[i] : 0;
}

KERNEL review(uint count, global const real* energy, global const real* steps,
              global real* restrict kept, global real* restrict out, global const real* reference,
              real done, real doubt, real growth) {
  uint i = get_global_id(0);
  if (i >= count) return;
  bool trusted = kept[i] > doubt * reference[i];
  bool going = energy[i] > done * reference[i] && steps[i] > 0;
  out[i] = going && (trusted || energy[i] < growth * kept[i]) ? energy[i] : 0;
  if (trusted || energy[i] < kept[i]) kept[i] = energy[i];
}

KERNEL keep(uint count, global cplx* restrict target, global const cplx* restrict source,
            global const real* kept, global const real* energy, uint length) {
  uint i = get_global_id(0);
  if (i < count && kept[i / length] == energy[i / length]) target[i] = source[i];
}

KERNEL add(uint count, global cplx* restrict target, global const cplx* restrict source,
           real factor, global const real* restrict scalars, uint length) {
  uint i = get_global_id(0);
  if (i < count) target[i] += source[i] * (scalars ? factor * scalars[i / length] : factor);
}

KERNEL multiply(uint count, global const cplx* restrict source, global const real* restrict factors,
                global cplx* restrict out, uint length) {
  uint i = get_global_id(0);
  if (i < count) out[i] = source[i] * factors[i % length];
}

KERNEL scale_and_add(uint count, global cplx* restrict target, global const real* restrict scalars,
                     global const cplx* restrict source, uint length) {
  uint i = get_global_id(0);
  if (i < count) target[i] = source[i] + target[i] * scalars[i / length];
}

KERNEL ascend_data(uint count, global cplx* restrict dual, global const cplx* restrict predicted,
                   global const cplx* restrict measured, global const real* restrict steps,
                   global const real* restrict limits, uint samples, uint absolute) {
  uint i = get_global_id(0);
  if (i >= count) return;
  uint sample = i % samples;
  cplx value = dual[i] + (predicted[i] - measured[i]) * steps[sample];
  real factor = limits[sample];
  if (absolute) {
    real size = sqrt(squared(value));
    factor = size > factor ? factor / size : 1;
  }
  dual[i] = value * factor;
}

// `source` is (outer, length, inner), and `out` is (outer, rows, inner).
KERNEL along_axis(uint count, global const cplx* restrict source, global cplx* restrict out,
                  global const uint* restrict columns, global const real* restrict weights,
                  uint rows, uint taps, uint length, uint inner, real factor, uint accumulate) {
  uint i = get_global_id(0);
  if (i >= count) return;
  uint line = i / inner, outer = line / rows;
  size_t first = (size_t)(line - outer * rows) * taps;
  source += (size_t)outer * length * inner + (i - line * inner);
  cplx sum = 0;
  for (size_t k = first; k < first + taps; ++k) sum += source[columns[k] * inner] * weights[k];
  out[i] = accumulate ? out[i] + sum * factor : sum * factor;
}

// `b` and `c` may be null.
KERNEL clip(uint count, global cplx* restrict a, global cplx* restrict b, global cplx* restrict c,
            real limit) {
  uint i = get_global_id(0);
  if (i >= count) return;
  real size = sqrt(squared(a[i]) + (b ? squared(b[i]) : 0) + (c ? squared(c[i]) : 0));
  real factor = size > limit ? limit / size : 1;
  a[i] *= factor;
  if (b) b[i] *= factor;
  if (c) c[i] *= factor;
}

KERNEL clear(uint count, global cplx* restrict target) {
  uint i = get_global_id(0);
  if (i < count) target[i] = 0;
}
