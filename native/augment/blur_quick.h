// A Gaussian blur of 8-bit pictures in 16-bit arithmetic, within one level of the true one.
#pragma once

#include "augment/picture.h"

namespace feedline::augment {

// Each weight adds a rounding error, so a wider blur needs more precision.
constexpr double kMostQuickSigma = 10;

void BlurQuickly(double sigma, const Picture& in, const Picture& out);

}  // namespace feedline::augment
