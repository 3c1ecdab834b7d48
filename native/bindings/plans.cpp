// The tables of a batch's plans. NumPy would let go of the GIL for each column.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "augment/step.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "plans/window.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::plans;

namespace {

using Sizes = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::device::cpu>;
using Table = nb::ndarray<int64_t, nb::shape<-1, sizeof(image::Plan) / 8>, nb::c_contig>;
using Steps = nb::ndarray<double, nb::shape<-1, 1, -1>, nb::c_contig>;

constexpr double kPlanSeconds = 3e-8, kCanvasSeconds = 2e-9;

void MakeRecipe(Recipe* self, Crop crop, Size crop_size, Size border, std::array<double, 4> ranges,
                bool mirror, std::optional<Size> canvas) {
  const order::BoxRanges ends{ranges[0], ranges[1], ranges[2], ranges[3]};
  new (self) Recipe{crop, crop_size, border, ends, mirror, canvas};
}

// Writes the warp that puts a plan's pixels into their window, if that takes in any border.
void WriteBorder(const Window& window, const std::vector<double>& fill, double* step) {
  const auto [top, left] = window.place;
  const auto [height, width] = window.size;
  const bool is_inside =
      !top && !left && height == window.plan.y.size && width == window.plan.x.size;
  const auto kind = is_inside ? augment::Kind::kNothing : augment::Kind::kWarp;
  const std::array<int64_t, augment::kStepFields> fields{
      static_cast<int>(kind), 1, 0, -left, 0, 1, -top, 0, height, width};
  std::copy(fill.begin(), fill.end(), std::copy(fields.begin(), fields.end(), step));
}

std::vector<size_t> ChooseWindows(const Recipe& recipe, const Ints& keys, const Sizes& stored,
                                  const Sizes& resized, const std::vector<double>& fill,
                                  const Table& table, const std::optional<Steps>& borders) {
  const size_t rows = table.shape(0);
  Require(keys.size() == rows && stored.shape(0) == rows && resized.shape(0) == rows);
  Require(!borders || borders->size() == rows * (augment::kStepFields + fill.size()));
  std::vector<size_t> too_small;
  GilReleased released(rows * kPlanSeconds);
  for (size_t row = 0; row < rows; ++row) {
    const Window window = ChooseWindow(recipe, keys.data()[row], {stored(row, 0), stored(row, 1)},
                                       {resized(row, 0), resized(row, 1)});
    std::memcpy(&table(row, 0), &window.plan, sizeof window.plan);
    if (borders) WriteBorder(window, fill, &(*borders)(row, 0, 0));
    if (recipe.crop != Crop::kNone && window.size != recipe.crop_size) too_small.push_back(row);
  }
  return too_small;
}

// Unsigned, since the plan of a row that has failed may be too large to count.
uint64_t LayOut(const Table& table, uint64_t channels, const Array<int64_t>& offsets) {
  const size_t rows = table.shape(0);
  Require(offsets.size() == rows + 1);
  GilReleased released(rows * kCanvasSeconds);
  uint64_t most_pixels = 0, end = offsets.data()[0] = 0;
  for (size_t row = 0; row < rows; ++row) {
    image::Plan plan;
    std::memcpy(&plan, &table(row, 0), sizeof plan);
    const uint64_t height = plan.canvas_height, width = plan.canvas_width;
    offsets.data()[row + 1] = end += height * width * channels;
    most_pixels = std::max(most_pixels, std::max<uint64_t>(height, plan.y.size) *
                                            std::max<uint64_t>(width, plan.x.size));
  }
  return most_pixels;
}

}  // namespace

NB_MODULE(plans, module) {
  nb::enum_<Crop>(module, "Crop")
      .value("NONE", Crop::kNone)
      .value("CENTRE", Crop::kCentre)
      .value("CENTRE_TO_EVEN", Crop::kCentreToEven)
      .value("RANDOM", Crop::kRandom)
      .value("RANDOM_RESIZED", Crop::kRandomResized);
  nb::class_<Recipe>(module, "Recipe")
      .def("__init__", MakeRecipe, "crop"_a, "crop_size"_a, "border"_a, "ranges"_a, "mirror"_a,
           "canvas"_a.none());
  module.def("choose_windows", ChooseWindows, "recipe"_a, "keys"_a, "stored"_a, "resized"_a,
             "fill"_a, "table"_a.noconvert(), "borders"_a.noconvert().none());
  module.def("lay_out", LayOut, "table"_a.noconvert(), "channels"_a, "offsets"_a.noconvert());
}
