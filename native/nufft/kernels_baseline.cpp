// SSE2 on x86-64, and NEON on aarch64.
#define FEEDLINE_VECTOR_BYTES 16
#include "nufft/kernel_table.h"

namespace feedline::nufft {

template <typename Real>
const Kernels<Real>& BaselineKernels() {
  return kKernels<Real>;
}

template const Kernels<float>& BaselineKernels();
template const Kernels<double>& BaselineKernels();

}  // namespace feedline::nufft
