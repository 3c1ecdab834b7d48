// Resizing, whose geometry comes from the sizes that files declare. Rows must be asked for as a
// decoder can give them, and a window of the result must equal that part of the whole result.
// The rest of the canvas must stay as it was.
#include <cstring>

#include "fuzz/input.h"
#include "image/render.h"

using namespace feedline;
using namespace feedline::image;

namespace {

constexpr size_t kSampleSizes[] = {1, 2, 2, 4};

// As strict as a decoder that holds one row.
class Noise final : public Rows {
 public:
  Noise(const Plan& plan, Sample sample, size_t channels)
      : plan_(plan), sample_(sample), channels_(channels) {}

  Sample sample() const override { return sample_; }

  void Open(const Region& region) override {
    REQUIRE(plan_.y.start <= region.top && region.bottom <= plan_.y.start + plan_.y.length);
    REQUIRE(plan_.x.start <= region.left && region.right <= plan_.x.start + plan_.x.length);
    region_ = region;
  }

  const uint8_t* Row(int64_t y) override {
    REQUIRE(region_.top <= y && y < region_.bottom);
    region_.top = y;
    const size_t size = kSampleSizes[static_cast<int>(sample_)];
    const size_t count = (region_.right - region_.left) * channels_;
    row_ = Buffer(count * size + kRowSlack);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t bits = (y * 7919 + region_.left * channels_ + i) * 2654435761u >> 12 & 0xffff;
      const float number = bits;
      std::memcpy(&row_[i * size], size == 4 ? static_cast<const void*>(&number) : &bits, size);
    }
    return row_.data();
  }

 private:
  const Plan& plan_;
  const Sample sample_;
  const size_t channels_;
  Region region_{};
  Buffer row_;
};

Axis AnyAxis(int64_t longest, Input& input) {
  Axis axis{input.Between(0, 9), input.Between(1, longest), input.Between(1, longest), 0, 0};
  if (input.Between(0, 3) == 0) axis.resized = axis.length;
  axis.offset = input.Between(0, axis.resized - 1);
  axis.size = input.Between(1, axis.resized - axis.offset);
  return axis;
}

constexpr uint8_t kUntouched = 0xa5;

// The noise of the plan's part of the image, in memory with no slack around it.
View Hold(const Plan& plan, Sample sample, int64_t channels, bool planar, Buffer& memory) {
  const int64_t height = plan.y.start + plan.y.length, width = plan.x.start + plan.x.length;
  const int64_t bytes = kSampleSizes[static_cast<int>(sample)];
  const int64_t step = planar ? bytes : channels * bytes;
  const int64_t plane = planar ? height * width * bytes : bytes;
  memory = Buffer(height * width * channels * bytes);
  Noise noise(plan, sample, channels);
  noise.Open({plan.y.start, height, plan.x.start, width});
  for (int64_t y = plan.y.start; y < height; ++y) {
    const uint8_t* value = noise.Row(y);
    for (int64_t x = plan.x.start; x < width; ++x) {
      for (int64_t c = 0; c < channels; ++c, value += bytes) {
        std::memcpy(&memory[(y * width + x) * step + c * plane], value, bytes);
      }
    }
  }
  return {memory.data(), sample, static_cast<size_t>(bytes), height, width, channels, width * step,
          step,          plane};
}

enum class Source { kDecoder, kPixels, kPlanes };

Buffer Draw(const Plan& plan, Source source, Sample sample, const Format& format) {
  Buffer out(plan.canvas_height * plan.canvas_width * format.channels * format.sample_size,
             kUntouched);
  CheckPlan(plan, format, Writable(out));
  if (source == Source::kDecoder) {
    Noise rows(plan, sample, format.channels);
    Render(rows, plan, format, out.data());
  } else {
    Buffer memory;
    const View view = Hold(plan, sample, format.channels, source == Source::kPlanes, memory);
    Render(view, plan, format, out.data());
  }
  return out;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  constexpr Sample kSources[] = {Sample::kUint8, Sample::kUint16, Sample::kFloat32};
  const Sample source = kSources[input.Between(0, 2)];
  const int64_t sample = input.Between(0, 3);
  const size_t channels = input.Between(1, 5), bytes = kSampleSizes[sample];
  Format format{Filter(input.Between(0, 4)), Sample(sample), bytes, channels, input.Flag(), {}, {}};
  if (input.Flag()) format.scale = format.bias = std::vector<float>(channels, -0.75f);

  const int64_t tallest = 4 << input.Between(0, 7);
  const Axis y = AnyAxis(tallest, input), x = AnyAxis(2048 / tallest, input);
  const int64_t top = input.Between(0, 2), left = input.Between(0, 2);
  const Plan window{
      y, x,   input.Flag(), top + y.size + input.Flag(), left + x.size + input.Flag(), 1,
      1, top, left};
  const auto all_of = [](Axis a) { return Axis{a.start, a.length, a.resized, 0, a.resized}; };
  Buffer part = Draw(window, Source(input.Between(0, 2)), source, format);
  format.planar = !format.planar;
  const Buffer whole = Draw({all_of(y), all_of(x), 0, y.resized, x.resized, 1, 1, 0, 0},
                            Source::kDecoder, source, format);

  const auto place = [&](bool planar, size_t height, size_t width, size_t row, size_t column,
                         size_t c) {
    return bytes *
           (planar ? (c * height + row) * width + column : (row * width + column) * channels + c);
  };
  for (int64_t row = 0; row < y.size; ++row) {
    for (int64_t column = 0; column < x.size; ++column) {
      const int64_t from = x.offset + (window.mirror ? x.size - 1 - column : column);
      for (size_t c = 0; c < channels; ++c) {
        const size_t here = place(!format.planar, window.canvas_height, window.canvas_width,
                                  top + row, left + column, c);
        const size_t there = place(format.planar, y.resized, x.resized, y.offset + row, from, c);
        REQUIRE(std::memcmp(&part[here], &whole[there], bytes) == 0);
        std::memset(&part[here], kUntouched, bytes);
      }
    }
  }
  REQUIRE(part == Buffer(part.size(), kUntouched));
  return 0;
}
