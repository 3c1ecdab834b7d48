#include "augment/program.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "augment/blur.h"
#include "augment/color.h"
#include "augment/erase.h"
#include "augment/tones.h"
#include "augment/warp.h"
#include "image/render.h"

namespace feedline::augment {
namespace {

using image::Format;
using image::Plan;

constexpr double kLongest = std::numeric_limits<int32_t>::max();

void Require(bool condition) {
  if (!condition) throw std::invalid_argument("a step does not suit its image");
}

int64_t Whole(double value, double least, double most) {
  Require(least <= value && value <= most && value == std::floor(value));
  return static_cast<int64_t>(value);
}

bool IsComputed(Sample sample) { return sample != Sample::kOpaque && sample != Sample::kFloat16; }

image::Axis Unchanged(int64_t size) { return {0, size, size, 0, size}; }

}  // namespace

// Checks and sorts the steps. Returns the plan that puts the changed picture into the output.
Plan Augmenter::Read(const Plan& plan, const Format& format, const Steps& steps) {
  const size_t fields = kStepFields + format.channels, count = steps.table.size() / fields;
  const size_t pixel_bytes = format.channels * steps.sample_size;
  Require(steps.fills.size() >= count * pixel_bytes);
  changes_.clear();
  erasures_.clear();
  int64_t height = plan.y.size, width = plan.x.size;
  for (size_t i = 0; i < count; ++i) {
    const double* row = &steps.table[i * fields];
    if (Whole(row[0], 0, static_cast<int>(Kind::kErase)) == 0) continue;
    Require(std::all_of(row, row + kStepFields, [](double value) { return std::isfinite(value); }));
    const Step step(row);
    if (step.kind() == Kind::kErase) {
      Whole(step[2], 0, height - Whole(step[0], 0, height));
      Whole(step[3], 0, width - Whole(step[1], 0, width));
      Whole(step[4], 0, static_cast<int>(Erasure::kNoisePerChannel));
      Whole(step[5], 0, 0x1p53);
      Require(format.sample != Sample::kOpaque);
      erasures_.push_back(step);
      continue;
    }
    Require(erasures_.empty());
    bool computes = true;
    if (step.kind() == Kind::kWarp) {
      computes = Whole(step[6], 0, static_cast<int>(Resampling::kBicubic)) != 0;
      height = Whole(step[7], 1, kLongest);
      width = Whole(step[8], 1, kLongest);
    } else if (Kind::kSaturation <= step.kind() && step.kind() <= Kind::kGrayscale) {
      if (format.channels == 1) continue;
      Require(format.channels == 3);
    }
    Require(!computes || IsComputed(steps.sample));
    changes_.push_back({step, &steps.fills[i * pixel_bytes]});
  }
  return {Unchanged(height), Unchanged(width), 0, plan.canvas_height, plan.canvas_width, 1, 1,
          plan.top,          plan.left};
}

Picture Augmenter::Change(Picture picture, bool reversed) {
  const auto as_rgb = [=](const Picture& any) { return reversed ? any.Reversed() : any; };
  // Makes room for the result of a step that cannot work in place.
  const auto next = [&](int64_t height, int64_t width) {
    std::swap(memory_, spare_);
    picture = memory_.Make(picture.sample, picture.sample_size, height, width, picture.channels);
    return as_rgb(picture);
  };
  for (size_t i = 0; i < changes_.size(); ++i) {
    const Step step = changes_[i].step;
    const Picture in = as_rgb(picture);
    switch (step.kind()) {
      case Kind::kSaturation:
        Saturate(step[0], in);
        break;
      case Kind::kHue:
        ShiftHue(step[0], in);
        break;
      case Kind::kGrayscale:
        MakeGray(in);
        break;
      case Kind::kSharpness:
        Sharpen(step[0], in, next(in.height, in.width));
        break;
      case Kind::kBlur:
        Blur(step[0], in, next(in.height, in.width));
        break;
      case Kind::kWarp:
        Warp(step, changes_[i].fill, in, next(step[7], step[8]));
        break;
      default:
        tones_.assign(1, step);
        while (i + 1 < changes_.size() && IsTone(changes_[i + 1].step.kind())) {
          tones_.push_back(changes_[++i].step);
        }
        ChangeTones({tones_.data(), tones_.size()}, in);
    }
  }
  return picture;
}

void Augmenter::Render(const Painter& paint, const Plan& plan, const Format& format,
                       const Steps& steps, Span<uint8_t> out) {
  const Plan last = Read(plan, format, steps);
  image::CheckPlan(changes_.empty() ? plan : last, format, out);
  if (changes_.empty()) {
    paint(plan, format, out.data());
  } else {
    const int64_t channels = format.channels, bytes = steps.sample_size;
    const int64_t height = Whole(plan.y.size, 1, kLongest), width = Whole(plan.x.size, 1, kLongest);
    Picture picture = memory_.Make(steps.sample, bytes, height, width, channels);
    const Format planes{
        format.filter, steps.sample, steps.sample_size, format.channels, true, {}, {}};
    Plan first = plan;
    first.canvas_height = picture.plane_stride / (width * bytes);
    first.canvas_width = width;
    first.top = first.left = 0;
    image::CheckPlan(first, planes, {picture.data, format.channels * picture.plane_stride});
    paint(first, planes, picture.data);
    picture = Change(picture, steps.reversed);
    const image::View view{picture.data,          picture.sample, picture.sample_size,
                           picture.height,        picture.width,  channels,
                           picture.width * bytes, bytes,          picture.plane_stride};
    image::Render(view, last, format, out.data());
  }
  for (const Step step : erasures_) Erase(step, last, format, out.data());
}

}  // namespace feedline::augment
