// AVX-512.
#define FEEDLINE_VECTOR_BYTES 64
#include "nufft/line_kernel_table.h"

namespace feedline::nufft {

template <typename Real>
const LineKernels<Real>& Avx512LineKernels() {
  return kLineKernels<Real>;
}

template const LineKernels<float>& Avx512LineKernels();
template const LineKernels<double>& Avx512LineKernels();

}  // namespace feedline::nufft
