// Warps that only move samples, of any size.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

void WarpNearest(Step step, const uint8_t* fill, const Picture& in, const Picture& out);

}  // namespace feedline::augment
