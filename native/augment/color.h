// The steps that mix the channels of a pixel. The picture has three.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

void Saturate(double factor, const Picture& picture);
void ShiftHue(double shift, const Picture& picture);
void MakeGray(const Picture& picture);

// This also takes one channel, and throws std::invalid_argument for any other count.
double MeanLuma(const Picture& picture);

}  // namespace feedline::augment
