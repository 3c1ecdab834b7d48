#include "image/render.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "image/byte_lerp.h"
#include "image/byte_render.h"
#include "image/curves.h"
#include "image/kernels.h"
#include "image/prefetch.h"

namespace feedline::image {
namespace {

bool Sound(const Axis& axis, int64_t place, int64_t canvas) {
  constexpr int64_t kLongest = std::numeric_limits<int32_t>::max();
  return axis.start >= 0 && axis.start <= kLongest && axis.length > 0 && axis.length <= kLongest &&
         axis.size > 0 && canvas > 0 && canvas <= kLongest && place >= 0 &&
         axis.size <= canvas - place && axis.resized > 0 && axis.resized <= kLongest * kLongest &&
         axis.offset >= 0 && axis.offset <= axis.resized - axis.size;
}

// The results of the horizontal pass that the vertical pass still needs.
class Lines {
 public:
  Lines(size_t count, size_t size)
      : stride_((size + kLineSlack + 15) / 16 * 16), values_(count * stride_), held_(count, -1) {}

  // Line y, which `make(y, out)` produces unless it is held.
  template <typename Make>
  const float* Get(int64_t y, Make make) {
    const size_t slot = static_cast<uint32_t>(y) % static_cast<uint32_t>(held_.size());
    float* line = &values_[slot * stride_];
    if (held_[slot] != y) make(y, line);
    held_[slot] = y;
    return line;
  }

 private:
  size_t stride_;
  std::vector<float> values_;
  std::vector<int64_t> held_;
};

class Renderer {
 public:
  Renderer(Rows& rows, const Plan& plan, const Format& format, uint8_t* out)
      : rows_(rows),
        format_(format),
        resizes_(plan.Resizes()),
        filter_(resizes_ ? format.filter : Filter::kNearest),
        in_order_(!resizes_ && !plan.mirror),
        planar_(format.planar && format.channels > 1),
        down_(plan.y, filter_, false),
        across_(plan.x, filter_, plan.mirror != 0),
        size_(across_.size() * format.channels),
        out_(out),
        row_bytes_(plan.canvas_width * (planar_ ? 1 : format.channels) * format.sample_size),
        plane_bytes_(plan.canvas_height * row_bytes_) {}

  void Run() {
    rows_.Open({down_.begin, down_.end, across_.begin, across_.end});
    const Sample source = rows_.sample();
    if (filter_ == Filter::kNearest && source == format_.sample && format_.scale.empty()) {
      return Move();
    }
    if (source == Sample::kOpaque || source == Sample::kFloat16 ||
        format_.sample == Sample::kOpaque) {
      throw std::invalid_argument("values of this type can only be moved");
    }
    PrepareArithmetic();
    IsPillows(filter_) ? Convolve() : Interpolate();
  }

 private:
  // Values keep their bits, whatever their type.
  void Move() {
    const size_t pixel_bytes = format_.channels * format_.sample_size, width = across_.size();
    const size_t planes = planar_ ? format_.channels : 1;
    const int32_t* const first = across_.first.data();
    for (size_t y = 0; y < down_.size(); ++y) {
      const uint8_t* row = rows_.Row(down_.begin + down_.first[y]);
      uint8_t* out = out_ + y * row_bytes_;
      if (in_order_ && !planar_) {
        std::memcpy(out, row, width * pixel_bytes);
        continue;
      }
      for (size_t c = 0; c < planes; ++c, row += format_.sample_size, out += plane_bytes_) {
        WithSize(pixel_bytes / planes, [=](auto size) {
          for (size_t x = 0; x < width; ++x) {
            std::memcpy(out + x * size, row + first[x] * pixel_bytes, size);
          }
        });
      }
    }
  }

  void PrepareArithmetic() {
    scale_.assign(size_, 1);
    bias_.assign(size_, 0);
    for (size_t c = 0; c < format_.scale.size(); ++c) {
      for (size_t i = c; i < size_; i += format_.channels) {
        scale_[i] = format_.scale[c];
        bias_[i] = format_.bias[c];
      }
    }
    line_.resize(size_);
    if (planar_) planes_.resize(size_);
  }

  void Interpolate() {
    Lines lines(2, size_);
    const Sample sample = rows_.sample();
    ByteLerp bytes;
    const bool shuffles =
        !in_order_ && sample == Sample::kUint8 && bytes.Prepare(across_, format_.channels);
    const auto across = [&](int64_t y, float* line) {
      if (in_order_) return Widen(sample, rows_.Row(y), size_, line);
      if (shuffles) return bytes.Across(rows_.Row(y), line);
      LerpAcross(sample, rows_.Row(y), across_, format_.channels, line);
    };
    for (size_t y = 0; y < down_.size(); ++y) {
      const int64_t top = down_.begin + down_.first[y];
      // A batch is larger than the cache, so its row is fetched while the lines are made.
      if (!planar_) Prefetch(out_, y * row_bytes_, size_ * format_.sample_size);
      const float* upper = lines.Get(top, across);
      if (down_.count[y] == 1) {
        CopyDown(upper, affine(), Line(y));
      } else {
        LerpDown(upper, lines.Get(top + 1, across), down_.weights[y], affine(), Line(y));
      }
      Store(y);
    }
  }

  void Convolve() {
    const size_t most = *std::max_element(down_.count.begin(), down_.count.end());
    Lines lines(most, size_);
    std::vector<const float*> taken(most);
    std::vector<float> sums(size_);
    const Sample source = rows_.sample();
    const auto across = [&](int64_t y, float* line) {
      FilterAcross(source, rows_.Row(y), across_, format_.channels, line);
    };
    for (size_t y = 0; y < down_.size(); ++y) {
      for (int32_t tap = 0; tap < down_.count[y]; ++tap) {
        taken[tap] = lines.Get(down_.begin + down_.first[y] + tap, across);
      }
      FilterDown(taken.data(), &down_.weights[y * down_.stride], down_.count[y], size_,
                 sums.data());
      if (source == Sample::kUint16 && filter_ != Filter::kAntialias) {
        ClampToWords(sums.data(), size_);
      }
      CopyDown(sums.data(), affine(), Line(y));
      Store(y);
    }
  }

  Affine affine() const { return {scale_.data(), bias_.data(), size_}; }

  // Where the vertical pass puts row y: in the output, if no further step is needed.
  float* Line(size_t y) {
    const bool last_step = format_.sample == Sample::kFloat32 && !planar_;
    return last_step ? reinterpret_cast<float*>(out_ + y * row_bytes_) : line_.data();
  }

  void Store(size_t y) {
    uint8_t* out = out_ + y * row_bytes_;
    const size_t width = across_.size(), channels = format_.channels;
    if (format_.sample == Sample::kFloat32) {
      if (!planar_) return;
      Deinterleave(line_.data(), width, channels, plane_bytes_ / sizeof(float),
                   reinterpret_cast<float*>(out));
    } else if (planar_) {
      Deinterleave(line_.data(), width, channels, width, planes_.data());
      for (size_t c = 0; c < channels; ++c) {
        Narrow(&planes_[c * width], width, format_.sample, out + c * plane_bytes_);
      }
    } else {
      Narrow(line_.data(), size_, format_.sample, out);
    }
  }

  Rows& rows_;
  const Format& format_;
  const bool resizes_;
  const Filter filter_;
  const bool in_order_, planar_;
  const Taps down_, across_;
  const size_t size_;  // values in a row of the result
  uint8_t* const out_;
  const size_t row_bytes_, plane_bytes_;
  std::vector<float> scale_, bias_, line_, planes_;
};

bool SuitsBytes(Sample source, const Plan& plan, const Format& format) {
  if (source != Sample::kUint8 || format.sample == Sample::kOpaque) return false;
  return !plan.Resizes() || IsPillows(format.filter);
}

// Interleaved pixels that stay so gain nothing by being split into planes, unless vectors then
// mirror them.
bool KeepsPixels(const Plan& plan, const Format& format) {
  if (plan.Resizes() || format.planar || format.channels == 1) return false;
  return !plan.mirror || format.channels > 4 || !HasVectors();
}

}  // namespace

void CheckPlan(const Plan& plan, const Format& format, Span<uint8_t> out) {
  if (!Sound(plan.y, plan.top, plan.canvas_height) ||
      !Sound(plan.x, plan.left, plan.canvas_width) || plan.orientation < 1 ||
      plan.orientation > 8 || plan.shrink < 1 || plan.shrink > 8 ||
      static_cast<size_t>(plan.canvas_height * plan.canvas_width) >
          out.size() / (format.channels * format.sample_size)) {
    throw std::invalid_argument("the plan does not fit the output");
  }
}

void Render(Rows& rows, const Plan& plan, const Format& format, uint8_t* out) {
  const size_t pixel_bytes = (format.planar ? 1 : format.channels) * format.sample_size;
  out += (plan.top * plan.canvas_width + plan.left) * pixel_bytes;
  if (SuitsBytes(rows.sample(), plan, format) && (rows.planar() || !KeepsPixels(plan, format))) {
    return RenderBytes(rows, plan, format, out);
  }
  Renderer(rows, plan, format, out).Run();
}

void Render(const View& view, const Plan& plan, const Format& format, uint8_t* out) {
  const View turned = view.Turned(plan.orientation);
  const bool interleaved = turned.x_stride == turned.channels * turned.channel_stride;
  if (!format.planar || interleaved || SuitsBytes(view.sample, plan, format)) {
    ViewRows rows(turned);
    return Render(rows, plan, format, out);
  }
  // From planes to planes, each channel is an image of its own.
  Format plane = format;
  plane.channels = 1;
  for (size_t c = 0; c < format.channels; ++c) {
    if (!format.scale.empty()) {
      plane.scale = {format.scale[c]};
      plane.bias = {format.bias[c]};
    }
    ViewRows rows(turned.Channel(c));
    Render(rows, plan, plane,
           out + c * plan.canvas_height * plan.canvas_width * format.sample_size);
  }
}

}  // namespace feedline::image
