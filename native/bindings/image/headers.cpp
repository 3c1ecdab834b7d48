#include "bindings/image/headers.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>

#include "bindings/gil.h"
#include "bindings/image/target.h"
#include "image/markers.h"
#include "png/decoder.h"

namespace feedline::image {
namespace {

using namespace nb::literals;
using png::Reading;

constexpr double kHeaderSeconds = 3e-7;  // mostly to fetch it from memory

struct HeaderOptions {
  Reading reading;
  bool takes_jpeg, exif, alpha_on_white;
  double max_samples;
};

// What Python learns of an image. The size is that after the turn, and a palette has three bands.
struct Facts {
  int64_t height, width, orientation, bands, bits;
};

using Table = Array<int64_t, nb::shape<-1, sizeof(Facts) / 8>>;
using RowNumbers = nb::ndarray<nb::numpy, int64_t, nb::ndim<1>>;

RowNumbers AsArray(std::vector<int64_t> values) {
  using Values = std::vector<int64_t>;
  auto kept = std::make_unique<Values>(std::move(values));
  const nb::capsule owner(kept.get(), [](void* old) noexcept { delete static_cast<Values*>(old); });
  Values* const owned = kept.release();
  return RowNumbers(owned->data(), {owned->size()}, owner);
}

// These are the markers SOFn of sequential and progressive DCT.
bool IsProgressive(int64_t process) { return process == 2 || process == 10; }
bool IsDct(int64_t process) { return process <= 1 || process == 9 || IsProgressive(process); }

bool Takes(const HeaderOptions& options, const JpegHeader& jpeg) {
  const bool has_usual_bands = jpeg.components == 1 || jpeg.components == 3;
  return options.takes_jpeg && jpeg.precision == 8 && IsDct(jpeg.process) && jpeg.height > 0 &&
         jpeg.width > 0 && (options.reading != Reading::kBands || has_usual_bands);
}

bool Takes(const HeaderOptions& options, const png::Header& png) {
  if (options.exif && png.may_be_turned) return false;
  if (options.alpha_on_white && (png.has_alpha() || png.has_trns)) return false;
  if (options.reading == Reading::kBands && png.has_trns && !png.palette.empty()) return false;
  // Pillow counts four channels for deep grey with alpha.
  const size_t counted = png.channels == 2 && png.depth == 16 ? 4 : png.channels;
  return png.height * png.width * counted <= options.max_samples;
}

// Nothing changes once it is made, so threads may share it.
class Headers {
 public:
  // Without a library, no PNG is taken.
  Headers(Buffer buffer, const Numbers& starts, const Numbers& ends, const HeaderOptions& options,
          const Libdeflate* library, const Table& table, const Array<bool, nb::ndim<1>>& is_jpeg)
      : buffer_(buffer), library_(library), images_(table.shape(0)) {
    Require(is_jpeg.size() == images_.size(), "lengths differ");
    GilReleased released(kHeaderSeconds * images_.size());
    for (size_t row = 0; row < images_.size(); ++row) {
      const Facts facts = Read(row, Slice(buffer, starts, ends, row), options);
      std::memcpy(&table(row, 0), &facts, sizeof facts);
      is_jpeg(row) = images_[row].jpeg_pixels > 0;
    }
  }

  // Gives the JPEGs, the PNGs and the others among the wanted rows of a slice, and the most that
  // decoding one JPEG or PNG holds. Without a request, PNGs are others.
  std::tuple<RowNumbers, RowNumbers, std::vector<size_t>, size_t> Sort(
      const Array<const bool, nb::ndim<1>>& wanted, size_t start, size_t stop,
      const std::optional<png::Request>& request, size_t held_per_jpeg_pixel) const {
    Require(stop <= images_.size() && stop <= wanted.size(), "lengths differ");
    std::vector<int64_t> jpegs, pngs;
    std::vector<size_t> rest;
    size_t held = 0;
    for (size_t row = start; row < stop; ++row) {
      if (!wanted(row)) continue;
      const Image& image = images_[row];
      if (image.jpeg_pixels > 0) {
        jpegs.push_back(row);
        held = std::max(held, image.jpeg_pixels * (image.held_per_pixel + held_per_jpeg_pixel));
      } else if (image.png && request) {
        pngs.push_back(row);
        held = std::max(held, png::HeldBytes(*image.png, *request));
      } else {
        rest.push_back(row);
      }
    }
    return {AsArray(std::move(jpegs)), AsArray(std::move(pngs)), std::move(rest), held};
  }

  // Stops before a later row that would not end within `seconds`. Gives how many of the rows it has
  // come to, and those that it refuses.
  std::tuple<size_t, std::vector<size_t>> RenderPngs(const Numbers& rows,
                                                     const png::Request& request,
                                                     const std::vector<const Target*>& targets,
                                                     double seconds) const {
    Require(library_ != nullptr && !targets.empty(), "PNGs need a library and a target");
    const bool are_labels = request.reading == Reading::kLabels;
    for (const Target* target : targets) {
      Require(target != nullptr && target->format().channels == request.channels &&
                  (!are_labels || target->format().sample_size == request.sample_size),
              "the targets do not suit the request");
    }
    GilReleased released;
    const auto began = std::chrono::steady_clock::now();
    png::Decoder decoder(*library_);
    augment::Augmenter augmenter;
    std::vector<size_t> refused;
    size_t done = 0;
    for (; done < rows.size(); ++done) {
      const size_t row = rows(done);
      Require(row < images_.size() && images_[row].png, "the row is no PNG that has been taken");
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
      if (done > 0 && taken.count() + png::ExpectedSeconds(*images_[row].png) > seconds) break;
      if (std::optional<View> view = decoder.Decode(*images_[row].png, request)) {
        if (are_labels) view->sample = targets[0]->format().sample;
        DrawViews(*view, row, images_.size(), targets, augmenter);
      } else {
        refused.push_back(row);
      }
    }
    return {done, std::move(refused)};
  }

  // The rows that no native decoder takes, and the JPEGs that are past the limit.
  std::vector<size_t> others, oversized;
  // About how long decoding all takes.
  double seconds = 0;

 private:
  struct Image {
    size_t jpeg_pixels = 0, held_per_pixel = 0;
    std::optional<png::Header> png;
  };

  Facts Read(size_t row, Bytes data, const HeaderOptions& options) {
    Image& image = images_[row];
    const auto png = library_ ? png::ReadHeader(data, *library_) : std::nullopt;
    if (png && Takes(options, *png)) {
      image.png = png;
      seconds += png::ExpectedSeconds(*png);
      const auto signed_of = [](size_t value) { return static_cast<int64_t>(value); };
      return {signed_of(png->height), signed_of(png->width), 1,
              signed_of(png->palette.empty() ? png->channels : 3), signed_of(png->depth)};
    }
    seconds += 5e-5 + 1e-8 * data.size();
    const JpegHeader jpeg = ReadJpegHeader(data);
    Facts facts{jpeg.height, jpeg.width, 1, jpeg.components, jpeg.precision};
    if (!Takes(options, jpeg)) {
      others.push_back(row);
      return facts;
    }
    image.jpeg_pixels = jpeg.height * jpeg.width;
    if (image.jpeg_pixels * jpeg.components > options.max_samples) {
      oversized.push_back(row);
      return facts;
    }
    if (options.exif) facts.orientation = jpeg.orientation;
    if (facts.orientation >= 5) std::swap(facts.height, facts.width);
    // A progressive JPEG is held as coefficients, and a turned one as pixels. Others stream.
    image.held_per_pixel =
        2 * jpeg.components * IsProgressive(jpeg.process) + 3 * (facts.orientation != 1);
    return facts;
  }

  Buffer buffer_;  // The headers of PNGs point into it.
  const Libdeflate* library_;
  std::vector<Image> images_;
};

}  // namespace

void BindHeaders(nb::module_& module) {
  nb::enum_<Reading>(module, "Reading")
      .value("COLORS", Reading::kColors)
      .value("BANDS", Reading::kBands)
      .value("LABELS", Reading::kLabels);
  nb::class_<png::Request>(module, "PngRequest")
      .def(nb::init<Reading, size_t, size_t, uint32_t>(), "reading"_a, "channels"_a,
           "sample_size"_a, "largest_label"_a);
  nb::class_<HeaderOptions>(module, "HeaderOptions")
      .def(nb::init<Reading, bool, bool, bool, double>(), "reading"_a, "takes_jpeg"_a, "exif"_a,
           "alpha_on_white"_a, "max_samples"_a);
  nb::class_<Headers>(module, "Headers")
      .def(nb::init<Buffer, const Numbers&, const Numbers&, const HeaderOptions&, const Libdeflate*,
                    const Table&, const Array<bool, nb::ndim<1>>&>(),
           "buffer"_a, "starts"_a, "ends"_a, "options"_a, "library"_a.none(), "table"_a.noconvert(),
           "is_jpeg"_a.noconvert(), nb::keep_alive<1, 6>())
      .def_ro("others", &Headers::others)
      .def_ro("oversized", &Headers::oversized)
      .def_ro("seconds", &Headers::seconds)
      .def("sort", &Headers::Sort, "wanted"_a, "start"_a, "stop"_a, "request"_a.none(),
           "held_per_jpeg_pixel"_a)
      .def("render_pngs", &Headers::RenderPngs, "rows"_a, "request"_a, "targets"_a, "seconds"_a);
}

}  // namespace feedline::image
