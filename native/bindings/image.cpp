#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/gil.h"
#include "bindings/image/headers.h"
#include "bindings/image/target.h"
#include "image/curves.h"
#include "image/jpeg.h"
#include "image/markers.h"
#include "image/render.h"
#include "image/unmarked_end.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::image;

namespace {

// (image, y, x, channel, byte), with any strides but the last.
using Images = nb::ndarray<const uint8_t, nb::ndim<5>, nb::device::cpu>;
using Failure = std::tuple<size_t, Fault, std::string>;

bool HasSize(Sample sample, size_t size) {
  constexpr size_t kSizes[] = {1, 2, 2, 4};
  return sample == Sample::kOpaque ? size > 0 : size == kSizes[static_cast<int>(sample)];
}

void MakeFormat(Format* self, Filter filter, Sample sample, size_t sample_size, size_t channels,
                bool planar, const std::vector<float>& scale, const std::vector<float>& bias) {
  Require(channels > 0 && HasSize(sample, sample_size), "no such format");
  Require(scale.size() == bias.size() && (scale.empty() || scale.size() == channels),
          "scale and bias need a value for each channel");
  new (self) Format{filter, sample, sample_size, channels, planar, scale, bias};
}

std::vector<Failure> RenderJpegs(const Buffer& buffer, const Numbers& starts, const Numbers& ends,
                                 const Numbers& rows, const JpegOptions& options,
                                 const Target& target) {
  const size_t channels = target.format().channels;
  Require(channels == 1 || channels == 3, "a JPEG gives 1 or 3 channels");
  std::vector<Failure> failures;
  GilReleased released;
  augment::Augmenter augmenter;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t row = rows(i);
    const auto paint = [&](const Plan& plan, const Format& format, uint8_t* out) {
      RenderJpeg(Slice(buffer, starts, ends, row), options, plan, format, out);
    };
    try {
      target.Draw(row, paint, Sample::kUint8, 1, augmenter);
    } catch (const JpegError& error) {
      failures.emplace_back(row, error.fault, error.what());
    }
  }
  return failures;
}

// Decodes each JPEG's region, and draws from it that JPEG's rows of each target.
std::vector<Failure> RenderJpegViews(const Buffer& buffer, const Numbers& starts,
                                     const Numbers& ends, const Numbers& rows,
                                     const JpegOptions& options, const Plans& regions,
                                     const std::vector<const Target*>& targets) {
  Require(!targets.empty() && targets[0] != nullptr && !options.bgr, "views need RGB and a target");
  const size_t channels = targets[0]->format().channels;
  for (const Target* target : targets) {
    Require(target != nullptr && target->format().channels == channels &&
                (channels == 1 || channels == 3),
            "a JPEG gives 1 or 3 channels");
  }
  // Pillow's filters work on planes, and the others on interleaved pixels.
  const bool planar = std::all_of(targets.begin(), targets.end(), [](const Target* target) {
    return IsPillows(target->format().filter);
  });
  const Format levels{Filter::kNearest, Sample::kUint8, 1, channels, planar, {}, {}};
  std::vector<Failure> failures;
  GilReleased released;
  augment::Augmenter augmenter;
  augment::PictureMemory memory;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t row = rows(i);
    const Plan region = PlanOf(regions, row);
    const int64_t height = region.canvas_height, width = region.canvas_width, step = channels;
    Require(0 < height && height < 1 << 16 && 0 < width && width < 1 << 16,
            "no JPEG has this size");
    uint8_t* const pixels = memory.Make(Sample::kUint8, 1, height, width * step, 1).data;
    CheckPlan(region, levels, {pixels, static_cast<size_t>(height * width * step)});
    try {
      RenderJpeg(Slice(buffer, starts, ends, row), options, region, levels, pixels);
    } catch (const JpegError& error) {
      failures.emplace_back(row, error.fault, error.what());
      continue;
    }
    const int64_t x_stride = planar ? 1 : step, channel_stride = planar ? height * width : 1;
    const View rgb{pixels, Sample::kUint8,   1,        height,        width,
                   step,   width * x_stride, x_stride, channel_stride};
    DrawViews(rgb, row, regions.shape(0), targets, augmenter);
  }
  return failures;
}

void RenderArrays(const Images& images, Sample sample, const Target& target, size_t first_row) {
  const Format& format = target.format();
  const size_t size = images.shape(4);
  Require(HasSize(sample, size) && (size == 1 || images.stride(4) == 1) &&
              images.shape(3) == format.channels &&
              (sample != format.sample || size == format.sample_size),
          "the images do not have this format");
  const auto extent = [&](size_t axis) { return static_cast<int64_t>(images.shape(axis)); };
  View view{nullptr,          sample,           size,
            extent(1),        extent(2),        extent(3),
            images.stride(1), images.stride(2), images.stride(3)};
  GilReleased released;
  augment::Augmenter augmenter;
  for (int64_t row = 0; row < extent(0); ++row) {
    view.data = images.data() + row * images.stride(0);
    target.Draw(first_row + row, view, augmenter);
  }
}

}  // namespace

NB_MODULE(image, module) {
  nb::enum_<Filter>(module, "Filter")
      .value("NEAREST", Filter::kNearest)
      .value("BILINEAR", Filter::kBilinear)
      .value("ANTIALIAS", Filter::kAntialias)
      .value("BICUBIC", Filter::kBicubic)
      .value("LANCZOS", Filter::kLanczos);
  nb::enum_<Sample>(module, "Sample")
      .value("UINT8", Sample::kUint8)
      .value("UINT16", Sample::kUint16)
      .value("FLOAT16", Sample::kFloat16)
      .value("FLOAT32", Sample::kFloat32)
      .value("OPAQUE", Sample::kOpaque);
  nb::enum_<Fault>(module, "Fault")
      .value("CUT_SHORT", Fault::kCutShort)
      .value("DAMAGED", Fault::kDamaged)
      .value("TOO_MANY_SCANS", Fault::kTooManyScans);
  nb::class_<Format>(module, "Format")
      .def("__init__", MakeFormat, "filter"_a, "sample"_a, "sample_size"_a, "channels"_a,
           "planar"_a, "scale"_a, "bias"_a);
  nb::class_<Target>(module, "Target")
      .def(nb::init<const Format&, Plans, Numbers, Output, StepTable, Fills, bool>(), "format"_a,
           "plans"_a.noconvert(), "offsets"_a.noconvert(), "out"_a.noconvert(), "steps"_a,
           "fills"_a, "bgr"_a);
  nb::class_<JpegOptions>(module, "JpegOptions")
      .def(nb::init<bool, bool, bool, bool>(), "fast_dct"_a, "fancy_upsampling"_a, "bgr"_a,
           "own_entropy_decoder"_a);

  module.attr("JPEG_LIBRARY_VERSION") = JpegLibraryVersion();
  module.attr("MOST_SCANS") = kMostScans;
  BindHeaders(module);
  module.def("read_outline", [](const Buffer& data) {
    const JpegOutline outline = ReadJpegOutline({data.data(), data.size()});
    return std::make_tuple(outline.complete, outline.scans);
  });
  module.def("find_unmarked_end", [](const Buffer& data) {
    GilReleased released;
    return FindUnmarkedEnd({data.data(), data.size()});
  });
  module.def("render_jpegs", RenderJpegs, "buffer"_a, "starts"_a, "ends"_a, "rows"_a, "options"_a,
             "target"_a);
  module.def("render_jpeg_views", RenderJpegViews, "buffer"_a, "starts"_a, "ends"_a, "rows"_a,
             "options"_a, "regions"_a, "targets"_a);
  module.def("render_arrays", RenderArrays, "images"_a, "sample"_a, "target"_a, "first_row"_a);
}
