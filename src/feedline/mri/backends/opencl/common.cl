// Types for every program. The host defines DOUBLE (0 or 1) and GROUP, the work-group size.

#if DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REALS(count) double##count
typedef double real;
#else
#define REALS(count) float##count
typedef float real;
#endif

typedef REALS(2) cplx;

// Work is always one-dimensional and rounded up to whole groups, so `count` is the true size.
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

cplx times(cplx a, cplx b) { return (cplx)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

cplx conjugate(cplx a) { return (cplx)(a.x, -a.y); }

real squared(cplx a) { return a.x * a.x + a.y * a.y; }
