// Renders an image, and carries out its steps while it is in the cache.
#pragma once

#include <functional>
#include <vector>

#include "augment/picture.h"
#include "augment/step.h"
#include "common/span.h"

namespace feedline::augment {

// Puts the resized image into `out`, as `image::Render` does.
using Painter = std::function<void(const image::Plan&, const image::Format&, uint8_t* out)>;

// One image's rows of the table of steps.
struct Steps {
  Span<const double> table;  // `kStepFields + channels` numbers for each step
  Bytes fills;               // for each step, its fill as a pixel of the source's type
  Sample sample;             // the source's type
  size_t sample_size;
  bool reversed;  // The source comes as blue, green and red.
};

// Keeps its memory from one image to the next.
class Augmenter {
 public:
  // Throws std::invalid_argument unless the plan and the steps make sense and fit `out`.
  void Render(const Painter& paint, const image::Plan& plan, const image::Format& format,
              const Steps& steps, Span<uint8_t> out);

 private:
  struct Entry {
    Step step;
    const uint8_t* fill;
  };

  image::Plan Read(const image::Plan& plan, const image::Format& format, const Steps& steps);
  Picture Change(Picture picture, bool reversed);

  std::vector<Entry> changes_;
  std::vector<Step> erasures_, tones_;
  PictureMemory memory_, spare_;
};

}  // namespace feedline::augment
