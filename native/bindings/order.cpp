// Arithmetic on a task's indices and keys. NumPy would let go of the GIL in each of its steps.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "bindings/gil.h"
#include "common/simd.h"
#include "order/boxes.h"
#include "order/permute.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

using Column = nb::ndarray<const int64_t, nb::ndim<1>, nb::device::cpu>;
using Input = std::variant<Column, uint64_t>;
using Sizes = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::device::cpu>;
using Ranges = std::array<double, 4>;
template <typename T, ssize_t... Shape>
using Output = nb::ndarray<T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;

// About what one row takes, in seconds.
constexpr double kCopy = 1e-9, kHash = 2e-9, kPermute = 1e-8, kBox = 5e-8;

// An input with one value for each output, or one for all.
class Broadcast {
 public:
  Broadcast(const Input& input, size_t count) {
    if (const Column* column = std::get_if<Column>(&input)) {
      if (column->size() != 1 && column->size() != count) throw nb::value_error("lengths differ");
      data_ = reinterpret_cast<const uint64_t*>(column->data());
      stride_ = column->size() == 1 ? 0 : column->stride(0);
    } else {
      data_ = &std::get<uint64_t>(input);
    }
  }
  uint64_t operator[](size_t i) const { return data_[static_cast<int64_t>(i) * stride_]; }

 private:
  const uint64_t* data_;
  int64_t stride_ = 0;
};

void Fold(const Input& keys, const std::vector<Input>& values, const Output<int64_t, -1>& out) {
  const size_t count = out.size();
  int64_t* const folded = out.data();
  const Broadcast key(keys, count);
  GilReleased released(count * values.size() * kHash);
  for (size_t i = 0; i < count; ++i) folded[i] = key[i];
  for (const Input& input : values) {
    const Broadcast value(input, count);
    for (size_t i = 0; i < count; ++i) folded[i] = order::Fold(folded[i], value[i]);
  }
}

// Each row of `out` gets the draws of its key from `first` on.
void Uniform(const Input& keys, uint64_t first, const Output<double, -1, -1>& out) {
  const size_t rows = out.shape(0), draws = out.shape(1);
  const Broadcast key(keys, rows);
  double* number = out.data();
  GilReleased released(rows * draws * kHash);
  for (size_t i = 0; i < rows; ++i) {
    for (size_t draw = 0; draw < draws; ++draw) *number++ = order::Uniform(key[i], first + draw);
  }
}

void Permute(const Input& positions, const Input& sizes, const Input& keys,
             const Output<int64_t, -1>& out) {
  const size_t count = out.size();
  const Broadcast position(positions, count), size(sizes, count), key(keys, count);
  GilReleased released(count * kPermute);
  std::array<order::Place, 256> places;
  for (size_t start = 0; start < count; start += places.size()) {
    const size_t n = std::min(places.size(), count - start);
    for (size_t i = 0; i < n; ++i) {
      places[i] = {position[start + i], size[start + i], key[start + i]};
      if (places[i].position >= places[i].size) {
        throw nb::index_error("a position is outside its permutation");
      }
    }
    order::Permute(places.data(), n);
    for (size_t i = 0; i < n; ++i) out.data()[start + i] = places[i].position;
  }
}

// The first row of `out` counts from `first`, and the others are copies of the inputs.
void NumberRows(uint64_t first, const std::array<Input, 3>& inputs,
                const Output<int64_t, 4, -1>& out) {
  const size_t count = out.shape(1);
  int64_t* next = out.data();
  GilReleased released(out.size() * kCopy);
  for (size_t i = 0; i < count; ++i) *next++ = first + i;
  for (const Input& input : inputs) {
    const Broadcast value(input, count);
    for (size_t i = 0; i < count; ++i) *next++ = value[i];
  }
}

// Run i takes sizes[i] columns of `out`. In them, the first row counts from starts[i], and the
// others repeat the inputs' values for that run.
void ExpandRuns(const Input& starts, const Column& sizes, const std::array<Input, 3>& inputs,
                const Output<int64_t, 4, -1>& out) {
  const size_t runs = sizes.size(), count = out.shape(1);
  const Broadcast start(starts, runs);
  const Broadcast values[] = {{inputs[0], runs}, {inputs[1], runs}, {inputs[2], runs}};
  GilReleased released(out.size() * kCopy);
  size_t done = 0;
  for (size_t run = 0; run < runs; ++run) {
    const auto size = static_cast<size_t>(sizes(run));
    if (size > count - done) throw nb::value_error("lengths differ");
    int64_t* row = out.data() + done;
    for (size_t i = 0; i < size; ++i) row[i] = start[run] + i;
    for (const Broadcast& value : values) std::fill_n(row += count, size, value[run]);
    done += size;
  }
}

uint64_t TotalLength(const Input& starts, const Column& ends) {
  const Broadcast start(starts, ends.size());
  GilReleased released(ends.size() * kCopy);
  uint64_t total = 0;
  for (size_t i = 0, count = ends.size(); i < count; ++i) total += ends(i) - start[i];
  return total;
}

void ErasedBoxes(const Input& keys, const Sizes& sizes, const Input& counts, const Ranges& ends,
                 const Output<int64_t, -1, 4>& out) {
  const size_t rows = out.shape(0);
  if (sizes.shape(0) != rows) throw nb::value_error("lengths differ");
  const Broadcast key(keys, rows), count(counts, rows);
  const order::BoxRanges ranges{ends[0], ends[1], ends[2], ends[3]};
  GilReleased released(rows * kBox);
  for (size_t i = 0; i < rows; ++i) {
    const order::Box box = order::ErasedBox(key[i], sizes(i, 0), sizes(i, 1), count[i], ranges);
    out(i, 0) = box.top, out(i, 1) = box.left, out(i, 2) = box.height, out(i, 3) = box.width;
  }
}

}  // namespace

NB_MODULE(order, module) {
  const auto out = "out"_a.noconvert();
  module.def("fold", Fold, "keys"_a, "values"_a, out);
  module.def("uniform", Uniform, "keys"_a, "first"_a, out);
  module.def("permute", Permute, "positions"_a, "sizes"_a, "keys"_a, out);
  module.def("number_rows", NumberRows, "first"_a, "inputs"_a, out);
  module.def("expand_runs", ExpandRuns, "starts"_a, "sizes"_a, "inputs"_a, out);
  module.def("total_length", TotalLength, "starts"_a, "ends"_a);
  module.def("erased_boxes", ErasedBoxes, "keys"_a, "sizes"_a, "counts"_a, "ranges"_a, out);
  module.def("simd_level", [] { return SimdName(ActiveSimd()); });
  module.def("simd_levels", [] {
    nb::list names;
    for (auto level : SupportedSimd()) names.append(SimdName(level));
    return names;
  });
}
