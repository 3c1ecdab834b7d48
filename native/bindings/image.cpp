#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "bindings/gil.h"
#include "image/jpeg.h"
#include "image/markers.h"
#include "image/render.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::image;

namespace {

template <typename T, typename... Shape>
using Array = nb::ndarray<T, Shape..., nb::c_contig, nb::device::cpu>;
using Buffer = Array<const uint8_t, nb::ndim<1>>;
using Output = Array<uint8_t, nb::ndim<1>>;
using Numbers = Array<const int64_t, nb::ndim<1>>;
using Plans = Array<const int64_t, nb::shape<-1, sizeof(Plan) / 8>>;
using Headers = Array<int64_t, nb::shape<-1, sizeof(JpegHeader) / 8>>;
// (image, y, x, channel, byte), with any strides but the last.
using Images = nb::ndarray<const uint8_t, nb::ndim<5>, nb::device::cpu>;
using Failure = std::tuple<size_t, Fault, std::string>;

void Require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Bytes Slice(const Buffer& buffer, const Numbers& starts, const Numbers& ends, size_t row) {
  Require(row < starts.size() && row < ends.size(), "lengths differ");
  const int64_t start = starts(row), end = ends(row);
  Require(0 <= start && start <= end && static_cast<size_t>(end) <= buffer.size(),
          "a span is outside its buffer");
  return {buffer.data() + start, static_cast<size_t>(end - start)};
}

bool HasSize(Sample sample, size_t size) {
  constexpr size_t kSizes[] = {1, 2, 2, 4};
  return sample == Sample::kOpaque ? size > 0 : size == kSizes[static_cast<int>(sample)];
}

// One image's plan and its place in the output, both checked.
struct Target {
  Target(const Format& format, const Plans& plans, const Numbers& offsets, const Output& out,
         size_t row) {
    Require(row < plans.shape(0) && row < offsets.size(), "lengths differ");
    std::memcpy(&plan, &plans(row, 0), sizeof plan);
    const auto offset = static_cast<size_t>(offsets(row));
    Require(offset <= out.size() / format.sample_size, "an offset is outside the output");
    pixels = out.data() + offset * format.sample_size;
    CheckPlan(plan, format, {pixels, out.size() - offset * format.sample_size});
  }

  Plan plan;
  uint8_t* pixels;
};

void MakeFormat(Format* self, Filter filter, Sample sample, size_t sample_size, size_t channels,
                bool planar, const std::vector<float>& scale, const std::vector<float>& bias) {
  Require(channels > 0 && HasSize(sample, sample_size), "no such format");
  Require(scale.size() == bias.size() && (scale.empty() || scale.size() == channels),
          "scale and bias need a value for each channel");
  new (self) Format{filter, sample, sample_size, channels, planar, scale, bias};
}

void ReadHeaders(const Buffer& buffer, const Numbers& starts, const Numbers& ends,
                 const Headers& out) {
  for (size_t row = 0; row < out.shape(0); ++row) {
    const JpegHeader header = ReadJpegHeader(Slice(buffer, starts, ends, row));
    std::memcpy(&out(row, 0), &header, sizeof header);
  }
}

std::vector<Failure> RenderJpegs(const Buffer& buffer, const Numbers& starts, const Numbers& ends,
                                 const Numbers& rows, const JpegOptions& options,
                                 const Format& format, const Plans& plans, const Numbers& offsets,
                                 const Output& out) {
  Require(format.channels == 1 || format.channels == 3, "a JPEG gives 1 or 3 channels");
  std::vector<Failure> failures;
  GilReleased released;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t row = rows(i);
    const Target target(format, plans, offsets, out, row);
    try {
      RenderJpeg(Slice(buffer, starts, ends, row), options, target.plan, format, target.pixels);
    } catch (const JpegError& error) {
      failures.emplace_back(row, error.fault, error.what());
    }
  }
  return failures;
}

void RenderArrays(const Images& images, Sample sample, const Format& format, const Plans& plans,
                  const Numbers& offsets, const Output& out) {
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
  for (int64_t row = 0; row < extent(0); ++row) {
    const Target target(format, plans, offsets, out, row);
    view.data = images.data() + row * images.stride(0);
    Render(view, target.plan, format, target.pixels);
  }
}

}  // namespace

NB_MODULE(image, module) {
  nb::enum_<Filter>(module, "Filter")
      .value("NEAREST", Filter::kNearest)
      .value("BILINEAR", Filter::kBilinear)
      .value("ANTIALIAS", Filter::kAntialias);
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
  nb::class_<JpegOptions>(module, "JpegOptions")
      .def(nb::init<bool, bool, bool, bool>(), "fast_dct"_a, "fancy_upsampling"_a, "bgr"_a,
           "own_entropy_decoder"_a);

  module.attr("JPEG_LIBRARY_VERSION") = JpegLibraryVersion();
  module.attr("MOST_SCANS") = kMostScans;
  module.def("read_headers", ReadHeaders, "buffer"_a, "starts"_a, "ends"_a, "out"_a.noconvert());
  module.def("read_outline", [](const Buffer& data) {
    const JpegOutline outline = ReadJpegOutline({data.data(), data.size()});
    return std::make_tuple(outline.complete, outline.scans);
  });
  module.def("render_jpegs", RenderJpegs, "buffer"_a, "starts"_a, "ends"_a, "rows"_a, "options"_a,
             "format"_a, "plans"_a, "offsets"_a, "out"_a.noconvert());
  module.def("render_arrays", RenderArrays, "images"_a, "sample"_a, "format"_a, "plans"_a,
             "offsets"_a, "out"_a.noconvert());
}
