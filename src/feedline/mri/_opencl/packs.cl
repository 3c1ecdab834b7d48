// Coils are the innermost axis of grids and of sorted samples. One work-item takes a pack of
// PACK coils, and its neighbours take the next packs, which lie next in memory.

#if PACK == 1
typedef REALS(2) pack;
pack times_i(pack v) { return v.s10 * (pack)(-1, 1); }
#elif PACK == 2
typedef REALS(4) pack;
pack times_i(pack v) { return v.s1032 * (pack)(-1, 1, -1, 1); }
#else
typedef REALS(8) pack;
pack times_i(pack v) { return v.s10325476 * (pack)(-1, 1, -1, 1, -1, 1, -1, 1); }
#endif
