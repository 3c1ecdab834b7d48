#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

#include "bindings/gil.h"
#include "common/simd.h"
#include "order/permute.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

using Input = nb::ndarray<const int64_t, nb::ndim<1>, nb::device::cpu>;
using Output = nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// An input with one value for each output, or one for all.
class Broadcast {
 public:
  Broadcast(const Input& input, size_t count)
      : data_(input.data()), stride_(input.size() == 1 ? 0 : input.stride(0)) {
    if (input.size() != 1 && input.size() != count) throw nb::value_error("lengths differ");
  }
  uint64_t operator[](size_t i) const { return data_[static_cast<int64_t>(i) * stride_]; }

 private:
  const int64_t* data_;
  int64_t stride_;
};

void Fold(const Input& keys, const Input& values, const Output& out) {
  const Broadcast key(keys, out.size()), value(values, out.size());
  for (size_t i = 0, n = out.size(); i < n; ++i) {
    out.data()[i] = feedline::order::Fold(key[i], value[i]);
  }
}

void Permute(const Input& positions, const Input& sizes, const Input& keys, const Output& out) {
  const size_t count = out.size();
  const Broadcast position(positions, count), size(sizes, count), key(keys, count);
  for (size_t i = 0; i < count; ++i) {
    if (position[i] >= size[i]) throw nb::index_error("a position is outside its permutation");
  }
  feedline::GilReleased released;
  std::array<feedline::order::Place, 256> places;
  for (size_t start = 0; start < count; start += places.size()) {
    const size_t n = std::min(places.size(), count - start);
    for (size_t i = 0; i < n; ++i) {
      places[i] = {position[start + i], size[start + i], key[start + i]};
    }
    feedline::order::Permute(places.data(), n);
    for (size_t i = 0; i < n; ++i) out.data()[start + i] = places[i].position;
  }
}

}  // namespace

NB_MODULE(order, module) {
  module.def("fold", Fold, "keys"_a, "values"_a, "out"_a.noconvert());
  module.def("permute", Permute, "positions"_a, "sizes"_a, "keys"_a, "out"_a.noconvert());
  module.def("simd_level", [] { return feedline::SimdName(feedline::ActiveSimd()); });
  module.def("simd_levels", [] {
    nb::list names;
    for (auto level : feedline::SupportedSimd()) names.append(feedline::SimdName(level));
    return names;
  });
}
