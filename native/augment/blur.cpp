#include "augment/blur.h"

#include <stdexcept>

namespace feedline::augment {

void Sharpen(double, const Picture&, const Picture&) { throw std::logic_error("not written yet"); }
void Blur(double, const Picture&, const Picture&) { throw std::logic_error("not written yet"); }

}  // namespace feedline::augment
