#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <utility>
#include <vector>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "strided/copy.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

// Below this, handing the GIL over costs more than the copy.
constexpr size_t kWorthReleasing = 128 << 10;

void Copy(const nb::ndarray<nb::device::cpu>& target,
          const nb::ndarray<nb::ro, nb::device::cpu>& source) {
  Require(target.ndim() == source.ndim() && target.dtype() == source.dtype());
  const ptrdiff_t item = source.itemsize();
  std::vector<strided::Axis> axes;
  for (size_t n = 0; n < source.ndim(); ++n) {
    Require(target.shape(n) == source.shape(n));
    axes.push_back({static_cast<ptrdiff_t>(source.shape(n)), source.stride(n) * item,
                    target.stride(n) * item});
  }
  std::optional<GilReleased> released;
  if (source.nbytes() >= kWorthReleasing) released.emplace();
  strided::Copy(static_cast<const uint8_t*>(source.data()), static_cast<uint8_t*>(target.data()),
                std::move(axes), item);
}

}  // namespace

NB_MODULE(strided, module) {
  module.def("copy", Copy, "target"_a.noconvert(), "source"_a.noconvert());
}
