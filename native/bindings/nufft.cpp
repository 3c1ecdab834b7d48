#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <complex>

#include "bindings/gil.h"
#include "nufft/cartesian.h"
#include "nufft/plan.h"
#include "nufft/toeplitz.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline::nufft;
using feedline::Span;

namespace {

template <typename T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using Sizes = std::vector<size_t>;
using Tables = std::vector<Array<const double>>;

template <typename T>
Span<T> View(const Array<T>& array) {
  return {array.data(), array.size()};
}

template <typename Real, typename Complex>
Span<Real> Reals(const Array<Complex>& array) {
  return {reinterpret_cast<Real*>(array.data()), 2 * array.size()};
}

std::vector<AxisSpec> Axes(const Sizes& shape, const Sizes& grid) {
  if (shape.size() != grid.size()) throw nb::value_error("shape and grid differ in length");
  std::vector<AxisSpec> axes;
  for (size_t k = 0; k < shape.size(); ++k) axes.push_back({shape[k], grid[k], 1, {}, {}});
  return axes;
}

template <typename Real>
using In = Array<const std::complex<Real>>;
template <typename Real>
using Out = Array<std::complex<Real>>;
template <typename Real>
using Maps = std::optional<In<Real>>;
using Memory = Array<uint8_t>;

template <typename Real>
Span<const Real> MapReals(const Maps<Real>& maps) {
  return maps ? Reals<const Real>(*maps) : Span<const Real>();
}

// What a NUFFT and a Cartesian transform have in common.
template <template <typename> class Kind, typename Real>
nb::class_<Kind<Real>> BindTransform(nb::module_& module, const char* name) {
  const auto released = nb::call_guard<feedline::GilReleased>();
  return nb::class_<Kind<Real>>(module, name)
      .def("workspace_bytes", &Kind<Real>::WorkspaceBytes, "coils"_a, "threads"_a)
      .def(
          "forward",
          [](const Kind<Real>& plan, const In<Real>& images, const Maps<Real>& maps,
             const Out<Real>& out, size_t coils, const Memory& workspace, size_t threads) {
            plan.Forward({Reals<const Real>(images), MapReals<Real>(maps), coils}, Reals<Real>(out),
                         View(workspace), threads);
          },
          "images"_a, "maps"_a.none(), "out"_a.noconvert(), "coils"_a, "workspace"_a.noconvert(),
          "threads"_a, released)
      .def(
          "adjoint",
          [](const Kind<Real>& plan, const In<Real>& samples, const Maps<Real>& maps,
             const Out<Real>& out, size_t coils, const Memory& workspace, size_t threads) {
            plan.Adjoint(Reals<const Real>(samples),
                         {Reals<Real>(out), MapReals<Real>(maps), coils}, View(workspace), threads);
          },
          "samples"_a, "maps"_a.none(), "out"_a.noconvert(), "coils"_a, "workspace"_a.noconvert(),
          "threads"_a, released);
}

template <typename Real>
void BindCartesian(nb::module_& module, const char* name) {
  BindTransform<Cartesian, Real>(module, name)
      .def(
          "__init__",
          [](Cartesian<Real>* self, const Array<const uint8_t>& mask, const Sizes& skipped) {
            std::vector<CartesianAxis> axes;
            for (size_t k = 0; k < mask.ndim(); ++k) axes.push_back({mask.shape(k), true});
            for (const size_t k : skipped) axes.at(k).transformed = false;
            feedline::GilReleased unlocked;
            new (self) Cartesian<Real>({axes.data(), axes.size()}, View(mask));
          },
          "mask"_a, "skipped"_a)
      .def(
          "normal",
          [](const Cartesian<Real>& plan, const Array<const Real>& weights, const In<Real>& images,
             const Maps<Real>& maps, const Out<Real>& out, size_t coils, const Memory& workspace,
             size_t threads) {
            plan.Normal(View(weights), {Reals<const Real>(images), MapReals<Real>(maps), coils},
                        Reals<Real>(out), View(workspace), threads);
          },
          "weights"_a, "images"_a, "maps"_a.none(), "out"_a.noconvert(), "coils"_a,
          "workspace"_a.noconvert(), "threads"_a, nb::call_guard<feedline::GilReleased>())
      .def(
          "sum_of_squares",
          [](const Cartesian<Real>& plan, const In<Real>& grids, const Array<const int64_t>& cells,
             size_t first_line, const Array<Real>& out, const Memory& workspace) {
            plan.SumOfSquares(Reals<const Real>(grids), View(cells), first_line, View(out),
                              View(workspace));
          },
          "grids"_a, "cells"_a, "first_line"_a, "out"_a.noconvert(), "workspace"_a.noconvert(),
          nb::call_guard<feedline::GilReleased>());
}

template <typename Real>
void Bind(nb::module_& module, const char* plan_name, const char* toeplitz_name) {
  const auto released = nb::call_guard<feedline::GilReleased>();

  BindTransform<Plan, Real>(module, plan_name)
      .def(
          "__init__",
          [](Plan<Real>* self, const Array<const double>& om, const Sizes& shape, const Sizes& grid,
             size_t width, const Tables& coefficients, const Tables& apodisation,
             const Memory& storage, const Memory& scratch, size_t threads) {
            std::vector<AxisSpec> axes = Axes(shape, grid);
            for (size_t k = 0; k < axes.size(); ++k) {
              axes[k].width = width;
              axes[k].coefficients = View(coefficients.at(k));
              axes[k].apodisation = View(apodisation.at(k));
            }
            feedline::GilReleased unlocked;
            new (self) Plan<Real>(View(om), {axes.data(), axes.size()}, View(storage),
                                  View(scratch), threads);
          },
          "om"_a, "shape"_a, "grid"_a, "width"_a, "coefficients"_a, "apodisation"_a,
          "storage"_a.noconvert(), "scratch"_a.noconvert(), "threads"_a, nb::keep_alive<1, 8>())
      .def_static("planning_bytes", &Points<Real>::Bytes, "points"_a, "ndim"_a);

  nb::class_<Toeplitz<Real>>(module, toeplitz_name)
      .def(
          "__init__",
          [](Toeplitz<Real>* self, const Sizes& shape, const Sizes& grid) {
            const std::vector<AxisSpec> axes = Axes(shape, grid);
            new (self) Toeplitz<Real>({axes.data(), axes.size()});
          },
          "shape"_a, "grid"_a)
      .def("workspace_bytes", &Toeplitz<Real>::WorkspaceBytes, "coils"_a, "threads"_a)
      .def(
          "apply",
          [](const Toeplitz<Real>& toeplitz, const Array<const Real>& spectrum,
             const In<Real>& images, const Maps<Real>& maps, const Out<Real>& out, size_t coils,
             const Memory& workspace, size_t threads) {
            toeplitz.Apply(View(spectrum), {Reals<const Real>(images), MapReals<Real>(maps), coils},
                           Reals<Real>(out), View(workspace), threads);
          },
          "spectrum"_a, "images"_a, "maps"_a.none(), "out"_a.noconvert(), "coils"_a,
          "workspace"_a.noconvert(), "threads"_a, released);
}

}  // namespace

NB_MODULE(nufft, module) {
  Bind<float>(module, "Plan32", "Toeplitz32");
  Bind<double>(module, "Plan64", "Toeplitz64");
  BindCartesian<float>(module, "Cartesian32");
  BindCartesian<double>(module, "Cartesian64");
}
