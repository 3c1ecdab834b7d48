#include "augment/warp.h"

#include <stdexcept>

namespace feedline::augment {

void Warp(Step, const uint8_t*, const Picture&, const Picture&) {
  throw std::logic_error("not written yet");
}

}  // namespace feedline::augment
