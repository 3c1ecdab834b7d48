// Coils are the innermost axis of grids and of sorted samples. One work-item takes a pack of
// PACK coils, and its neighbours take the next packs, which lie next in memory.

#if PACK == 1
typedef REALS(2) pack;
#define SWAPPED s10
#elif PACK == 2
typedef REALS(4) pack;
#define SWAPPED s1032
#elif PACK == 4
typedef REALS(8) pack;
#define SWAPPED s10325476
#else
typedef REALS(16) pack;
#define SWAPPED s1032547698badcfe
#endif

pack times_i(pack v) {
  pack signs = 1;
  signs.even = -1;
  return v.SWAPPED * signs;
}
