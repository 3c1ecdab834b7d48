// Affine maps, from rotations to flips and borders.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

// `fill` is one pixel of the type of `in`. With nearest neighbour, any type keeps its bits.
void Warp(Step step, const uint8_t* fill, const Picture& in, const Picture& out);

}  // namespace feedline::augment
