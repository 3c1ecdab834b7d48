#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <complex>

#include "bindings/gil.h"
#include "vectors/steps.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline::vectors;
using feedline::Span;

namespace {

template <typename T, typename... Limits>
using Array = nb::ndarray<T, Limits..., nb::c_contig, nb::device::cpu>;

template <typename Real, typename Values>
Span<Real> Reals(const Values& array) {
  return {reinterpret_cast<Real*>(array.data()), array.nbytes() / sizeof(Real)};
}

// Each function has an overload for each precision.
template <typename Real>
void Bind(nb::module_& module) {
  using In = Array<const std::complex<Real>>;
  using Out = Array<std::complex<Real>>;
  using Factors = Array<const Real>;
  const auto released = nb::call_guard<feedline::GilReleased>();

  module.def(
      "add",
      [](const Out& target, const In& source, const Factors& factors) {
        Steps<Real>::Add(Reals<Real>(target), Reals<const Real>(source),
                         Reals<const Real>(factors));
      },
      "target"_a.noconvert(), "source"_a, "factors"_a, released);
  module.def(
      "along_axis",
      [](const Array<const int32_t, nb::ndim<2>>& columns, const Factors& weights, size_t length,
         size_t inner, const In& source, Real factor, const Out& target, bool add) {
        const Taps<Real> taps{
            {columns.data(), columns.size()}, Reals<const Real>(weights), columns.shape(1), length};
        Steps<Real>::AlongAxis(taps, inner, Reals<const Real>(source), factor, Reals<Real>(target),
                               add);
      },
      "columns"_a, "weights"_a, "length"_a, "inner"_a, "source"_a, "factor"_a,
      "target"_a.noconvert(), "add"_a, released);
  module.def(
      "clip",
      [](const std::vector<Out>& parts, Real limit) {
        std::vector<Span<Real>> views;
        for (const Out& part : parts) views.push_back(Reals<Real>(part));
        Steps<Real>::Clip(views, limit);
      },
      "parts"_a.noconvert(), "limit"_a, released);
  module.def(
      "ascend_data",
      [](const Out& dual, const In& predicted, const In& measured, const Factors& steps,
         const Factors& limits, bool absolute) {
        Steps<Real>::AscendData(Reals<Real>(dual), Reals<const Real>(predicted),
                                Reals<const Real>(measured), Reals<const Real>(steps),
                                Reals<const Real>(limits), absolute);
      },
      "dual"_a.noconvert(), "predicted"_a, "measured"_a, "steps"_a, "limits"_a, "absolute"_a,
      released);
}

}  // namespace

NB_MODULE(vectors, module) {
  Bind<float>(module);
  Bind<double>(module);
}
