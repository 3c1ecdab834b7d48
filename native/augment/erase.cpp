#include "augment/erase.h"

#include <stdexcept>

namespace feedline::augment {

void Erase(Step, const image::Plan&, const image::Format&, uint8_t*) {
  throw std::logic_error("not written yet");
}

}  // namespace feedline::augment
