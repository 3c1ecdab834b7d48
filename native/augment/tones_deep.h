// The steps of tones.h for 16-bit and float pictures.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"

namespace feedline::augment {

void ChangeDeepTones(Step step, const Picture& picture);

}  // namespace feedline::augment
