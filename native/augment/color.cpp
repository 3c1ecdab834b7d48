#include "augment/color.h"

#include <stdexcept>

namespace feedline::augment {

void Saturate(double, const Picture&) { throw std::logic_error("not written yet"); }
void ShiftHue(double, const Picture&) { throw std::logic_error("not written yet"); }
void MakeGray(const Picture&) { throw std::logic_error("not written yet"); }

}  // namespace feedline::augment
