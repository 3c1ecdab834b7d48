// The steps that give each level of a channel a new one.
#pragma once

#include "augment/picture.h"
#include "augment/step.h"
#include "common/span.h"

namespace feedline::augment {

// Carries out neighbouring steps, all of which are `IsTone`.
void ChangeTones(Span<const Step> steps, const Picture& picture);

}  // namespace feedline::augment
