// AVX2 with FMA.
#define FEEDLINE_VECTOR_BYTES 32
#include "nufft/line_kernel_table.h"

namespace feedline::nufft {

template <typename Real>
const LineKernels<Real>& Avx2LineKernels() {
  return kLineKernels<Real>;
}

template const LineKernels<float>& Avx2LineKernels();
template const LineKernels<double>& Avx2LineKernels();

}  // namespace feedline::nufft
