#include "augment/tones.h"

#include <stdexcept>

namespace feedline::augment {

void ChangeTones(Span<const Step>, const Picture&) { throw std::logic_error("not written yet"); }

}  // namespace feedline::augment
