// The arrays that the bindings of images take, and the column that they draw into.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstring>

#include "augment/program.h"
#include "image/render.h"

namespace feedline::image {

namespace nb = nanobind;

template <typename T, typename... Shape>
using Array = nb::ndarray<T, Shape..., nb::c_contig, nb::device::cpu>;
using Buffer = Array<const uint8_t, nb::ndim<1>>;
using Output = Array<uint8_t, nb::ndim<1>>;
using Numbers = Array<const int64_t, nb::ndim<1>>;
using Plans = Array<const int64_t, nb::shape<-1, sizeof(Plan) / 8>>;
using StepTable = Array<const double, nb::ndim<3>>;
using Fills = Array<const uint8_t, nb::ndim<3>>;

inline void Require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline Bytes Slice(const Buffer& buffer, const Numbers& starts, const Numbers& ends, size_t row) {
  Require(row < starts.size() && row < ends.size(), "lengths differ");
  const int64_t start = starts(row), end = ends(row);
  Require(0 <= start && start <= end && static_cast<size_t>(end) <= buffer.size(),
          "a span is outside its buffer");
  return {buffer.data() + start, static_cast<size_t>(end - start)};
}

inline Plan PlanOf(const Plans& plans, size_t row) {
  Require(row < plans.shape(0), "lengths differ");
  Plan plan;
  std::memcpy(&plan, &plans(row, 0), sizeof plan);
  return plan;
}

// A column of output images: what to make of each, and where it goes.
class Target {
 public:
  Target(const Format& format, Plans plans, Numbers offsets, Output out, StepTable steps,
         Fills fills, bool bgr)
      : format_(format),
        plans_(plans),
        offsets_(offsets),
        out_(out),
        steps_(steps),
        fills_(fills),
        bgr_(bgr) {
    const size_t rows = plans.shape(0);
    Require(offsets.size() >= rows && steps.shape(0) == rows && fills.shape(0) == rows &&
                steps.shape(2) == augment::kStepFields + format.channels,
            "lengths differ");
  }

  const Format& format() const { return format_; }
  bool bgr() const { return bgr_; }
  size_t rows() const { return plans_.shape(0); }

  // Draws one row from a source of this type.
  void Draw(size_t row, const augment::Painter& paint, Sample sample, size_t sample_size,
            augment::Augmenter& augmenter) const {
    const Plan plan = PlanOf(plans_, row);
    const auto offset = static_cast<size_t>(offsets_(row));
    Require(offset <= out_.size() / format_.sample_size, "an offset is outside the output");
    const size_t skipped = offset * format_.sample_size;
    const size_t numbers = steps_.size() / rows(), bytes = fills_.size() / rows();
    const augment::Steps steps{{steps_.data() + row * numbers, numbers},
                               {fills_.data() + row * bytes, bytes},
                               sample,
                               sample_size,
                               bgr_};
    augmenter.Render(paint, plan, format_, steps, {out_.data() + skipped, out_.size() - skipped});
  }

  void Draw(size_t row, const View& view, augment::Augmenter& augmenter) const {
    const auto paint = [&](const Plan& plan, const Format& format, uint8_t* out) {
      Render(view, plan, format, out);
    };
    Draw(row, paint, view.sample, view.sample_size, augmenter);
  }

 private:
  Format format_;
  Plans plans_;
  Numbers offsets_;
  Output out_;
  StepTable steps_;
  Fills fills_;
  bool bgr_;
};

// Draws image `row` of `images` into its rows of each target, which may have several for each.
inline void DrawViews(const View& rgb, size_t row, size_t images,
                      const std::vector<const Target*>& targets, augment::Augmenter& augmenter) {
  View bgr = rgb;
  bgr.data += (rgb.channels - 1) * rgb.channel_stride;
  bgr.channel_stride = -rgb.channel_stride;
  for (const Target* target : targets) {
    const size_t count = target->rows() / images;
    for (size_t view = 0; view < count; ++view) {
      target->Draw(row * count + view, target->bgr() ? bgr : rgb, augmenter);
    }
  }
}

}  // namespace feedline::image
