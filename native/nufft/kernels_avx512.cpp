// AVX-512, for the groups whose cells fill one of its vectors.
#define FEEDLINE_VECTOR_BYTES 64
#include "nufft/kernel_table.h"

namespace feedline::nufft {

template <typename Real>
const Kernels<Real>& Avx512Kernels() {
  return kKernels<Real>;
}

template const Kernels<float>& Avx512Kernels();
template const Kernels<double>& Avx512Kernels();

}  // namespace feedline::nufft
