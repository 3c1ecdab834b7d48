// AVX2 with FMA, which also serves small groups of coils on processors with AVX-512.
#define FEEDLINE_VECTOR_BYTES 32
#include "nufft/kernel_table.h"

namespace feedline::nufft {

template <typename Real>
const Kernels<Real>& Avx2Kernels() {
  return kKernels<Real>;
}

template const Kernels<float>& Avx2Kernels();
template const Kernels<double>& Avx2Kernels();

}  // namespace feedline::nufft
