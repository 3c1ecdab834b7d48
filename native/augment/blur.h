// The steps that read neighbouring pixels. `out` has the size of `in`.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

void Sharpen(double factor, const Picture& in, const Picture& out);
void Blur(double sigma, const Picture& in, const Picture& out);

}  // namespace feedline::augment
