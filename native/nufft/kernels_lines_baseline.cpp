// 16-byte vectors: SSE2 or NEON.
#define FEEDLINE_VECTOR_BYTES 16
#include "nufft/line_kernel_table.h"

namespace feedline::nufft {

template <typename Real>
const LineKernels<Real>& BaselineLineKernels() {
  return kLineKernels<Real>;
}

template const LineKernels<float>& BaselineLineKernels();
template const LineKernels<double>& BaselineLineKernels();

}  // namespace feedline::nufft
