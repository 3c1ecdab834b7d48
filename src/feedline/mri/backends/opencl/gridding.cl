// Between the oversampled grid and the samples, which are sorted by the first cell they touch.
//
// Every problem has three axes here: a missing one has size 1 and a single tap of weight 1.
// `corners` holds each sample's first cell along the axes. `taps0`, `taps1` and `taps2` hold its
// weights; those of the last axis lie between runs of RUN - 1 zeros.

uint wrapped(uint index, uint size) { return index >= size ? index - size : index; }

KERNEL interpolate(uint count, global const pack* restrict grid, global pack* restrict samples,
                   global const uint* restrict corners, global const real* restrict taps0,
                   global const real* restrict taps1, global const real* restrict taps2, uint size0,
                   uint size1, uint size2, uint width0, uint width1, uint width2, uint packs) {
  uint item = get_global_id(0);
  if (item >= count) return;
  size_t point = item / packs;
  uint3 corner = vload3(point, corners);
  grid += item - point * packs;
  taps2 += point * (width2 + RUN - 1) + RUN - 1;
  pack total = 0;
  for (uint a = 0; a < width0; ++a) {
    for (uint b = 0; b < width1; ++b) {
      size_t row = (size_t)wrapped(corner.x + a, size0) * size1 + wrapped(corner.y + b, size1);
      global const pack* cells = grid + row * size2 * packs;
      pack sum = 0;
      if (corner.z + width2 <= size2) {
        cells += corner.z * packs;
        for (size_t c = 0; c < width2; ++c) sum += cells[c * packs] * taps2[c];
      } else {
        for (uint c = 0; c < width2; ++c)
          sum += cells[wrapped(corner.z + c, size2) * packs] * taps2[c];
      }
      total += sum * (taps0[point * width0 + a] * taps1[point * width1 + b]);
    }
  }
  samples[item] = total;
}

// Samples are added in short sums, and those with compensation, so that a cell at the centre of
// k-space, which many thousands reach, is as exact as any other.
#define SHORT_SUM 256

// The transpose of `interpolate`. A work-item owns RUN neighbouring cells and gathers the samples
// that reach them, so there are no atomics and the order of every sum is fixed. Samples whose
// first cell is `cell` are those from `firsts[cell]` up to `firsts[cell + 1]`.
//
// No work-item gathers over `most` samples. The rest of a crowded run is cut into `extras` further
// parts, which come first in the launch. Each has its run and its number of samples to skip in
// `parts`, and leaves its sums in `partial` for `merge`.
KERNEL spread(uint count, global const pack* restrict samples, global pack* restrict grid,
              global pack* restrict partial, global const uint* restrict parts, uint extras,
              uint most, global const uint* restrict firsts, global const uint* restrict corners,
              global const real* restrict taps0, global const real* restrict taps1,
              global const real* restrict taps2, uint size0, uint size1, uint size2, uint width0,
              uint width1, uint width2, uint packs) {
  uint item = get_global_id(0);
  if (item >= count) return;
  uint runs = (size2 + RUN - 1) / RUN, part = item / packs, lane = item - part * packs;
  uint run = part < extras ? parts[2 * part] : part - extras;
  uint skip = part < extras ? parts[2 * part + 1] : 0, left = most;
  uint row = run / runs, x = row / size1, y = row - x * size1;
  int z = (run - row * runs) * RUN, lowest = z + 1 - (int)width2;
  samples += lane;

  pack sum[RUN], total[RUN], lost[RUN];
#pragma unroll
  for (int k = 0; k < RUN; ++k) sum[k] = total[k] = lost[k] = 0;
  uint room = SHORT_SUM;

  // The second lap takes the samples that start at the far end of a row and wrap around.
  for (int lap = 0; lap <= (lowest < 0); ++lap) {
    uint low = lap ? lowest + (int)size2 : max(lowest, 0);
    uint high = lap ? size2 : min((uint)z + RUN, size2);
    uint reach = z + lap * size2 + RUN - 1;
    for (uint a = 0; a < width0; ++a) {
      for (uint b = 0; b < width1; ++b) {
        size_t from = (size_t)wrapped(x + size0 - a, size0) * size1 + wrapped(y + size1 - b, size1);
        uint start = firsts[from * size2 + low], found = firsts[from * size2 + high] - start;
        if (!found) continue;
        uint skipped = min(skip, found), taken = min(left, found - skipped);
        skip -= skipped;
        left -= taken;
        for (size_t point = start + skipped, end = point + taken; point < end; ++point) {
          pack value = samples[point * packs];
          value *= taps0[point * width0 + a] * taps1[point * width1 + b];
          global const real* taps =
              taps2 + point * (width2 + RUN - 1) + (reach - corners[3 * point + 2]);
#pragma unroll
          for (int k = 0; k < RUN; ++k) sum[k] += value * taps[k];
          if (--room) continue;
          room = SHORT_SUM;
#pragma unroll
          for (int k = 0; k < RUN; ++k) {
            pack term = sum[k] - lost[k], next = total[k] + term;
            lost[k] = (next - total[k]) - term;
            total[k] = next;
            sum[k] = 0;
          }
        }
      }
    }
  }
  global pack* out = part < extras ? partial + (size_t)part * RUN * packs
                                   : grid + ((size_t)row * size2 + z) * packs;
#pragma unroll
  for (int k = 0; k < RUN; ++k) {
    if (z + k < size2) out[k * packs + lane] = total[k] + (sum[k] - lost[k]);
  }
}

// One level of the trees that add up the parts of crowded runs. A row of `sums` holds a first
// part, a number of parts that lie `stride` apart, a run, and whether this is the run's last
// level. If so, the sum is added to the grid; if not, it replaces the first part.
KERNEL merge(uint count, global pack* restrict partial, global pack* restrict grid,
             global const uint* restrict sums, uint stride, uint size2, uint packs) {
  uint item = get_global_id(0);
  if (item >= count) return;
  uint entry = item / packs, lane = item - entry * packs, k = entry % RUN;
  uint4 job = vload4(entry / RUN, sums);
  uint runs = (size2 + RUN - 1) / RUN, row = job.z / runs, z = (job.z - row * runs) * RUN + k;
  if (z >= size2) return;
  partial += ((size_t)job.x * RUN + k) * packs + lane;
  pack sum = 0;
  for (size_t i = 0; i < job.y; ++i) sum += partial[i * stride * RUN * packs];
  if (job.w) {
    grid[((size_t)row * size2 + z) * packs + lane] += sum;
  } else {
    *partial = sum;
  }
}

// Multiplies every coil by one real factor for each sample or cell.
KERNEL weigh(uint count, global pack* restrict values, global const real* restrict factors,
             uint packs) {
  uint item = get_global_id(0);
  if (item < count) values[item] *= factors[item / packs];
}
