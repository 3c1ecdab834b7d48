// Covering a box of the output.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

// The box lies inside the image, which the plan has placed in `out`.
void Erase(Step step, const image::Plan& plan, const image::Format& format, uint8_t* out);

}  // namespace feedline::augment
