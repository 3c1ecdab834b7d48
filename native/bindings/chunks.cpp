#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "bindings/gil.h"
#include "chunks/bricks.h"
#include "chunks/frames.h"
#include "chunks/rows.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

using Ints = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Input = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;
using Output = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;

// Below this, handing the GIL over costs more than the copy.
constexpr size_t kWorthReleasing = 64 << 10;
constexpr size_t kRecentSlabs = 512;

size_t RowSize(const Output& out, size_t rows) {
  if (rows == 0 ? out.size() != 0 : out.size() % rows != 0) throw nb::value_error("sizes differ");
  return rows == 0 ? 0 : out.size() / rows;
}

int ReadRows(int descriptor, const Ints& offsets, const Output& out) {
  RowSize(out, offsets.size());
  GilReleased released;
  return chunks::ReadRows(descriptor, {offsets.data(), offsets.size()}, {out.data(), out.size()});
}

int ReadBricks(int descriptor, int64_t offset, std::array<int64_t, 2> steps,
               std::array<int64_t, 3> start, const nb::ndarray<nb::ndim<3>, nb::device::cpu>& out) {
  const size_t item = out.itemsize();
  const bool has_lines = out.stride(2) == 1 || out.shape(2) < 2;
  if (!has_lines || item > 8 || (item & (item - 1)) ||
      std::min({start[0], start[1], start[2]}) < 0) {
    throw nb::value_error("this box cannot be read from bricks");
  }
  const int64_t* shape = out.shape_ptr();
  const auto step = [&](size_t axis) { return out.stride(axis) * static_cast<ptrdiff_t>(item); };
  const chunks::BoxView view{
      static_cast<uint8_t*>(out.data()), {shape[0], shape[1], shape[2]}, step(0), step(1)};
  GilReleased released;
  return chunks::ReadBricks({descriptor, offset, steps[0], steps[1], item}, start, view);
}

void Unshuffle(const Input& shuffled, size_t item_size, const Output& out) {
  if (item_size == 0 || shuffled.size() != out.size() || out.size() % item_size != 0) {
    throw nb::value_error("sizes differ");
  }
  GilReleased released;
  chunks::Unshuffle({shuffled.data(), shuffled.size()}, item_size, {out.data(), out.size()});
}

int64_t LzfSize(const Input& packed) { return chunks::LzfSize({packed.data(), packed.size()}); }

template <auto Check, typename... Options>
bool IsChunk(const Input& packed, uint64_t size, Options... options) {
  GilReleased released;
  return Check({packed.data(), packed.size()}, size, options...);
}

// A slab's number, and its bytes if it is at hand.
struct Slab {
  size_t number = SIZE_MAX;
  const Py_buffer* view = nullptr;
};

// The value, or a null object. Without a GIL, a borrowed value could be freed at any moment.
nb::object Get(const nb::dict& dict, nb::handle key) {
#if PY_VERSION_HEX >= 0x030D0000
  PyObject* value = nullptr;
  if (PyDict_GetItemRef(dict.ptr(), key.ptr(), &value) < 0) throw nb::python_error();
  return nb::steal(value);
#else
  return nb::borrow(PyDict_GetItem(dict.ptr(), key.ptr()));
#endif
}

// Looks a slab up, and adds it to `held`, since another thread may evict it while we copy.
Slab FindSlab(const nb::dict& slabs, size_t number, std::vector<nb::object>& held) {
  nb::object slab = Get(slabs, nb::int_(number));
  if (!slab.is_valid()) return {number, nullptr};
  if (!PyMemoryView_Check(slab.ptr())) throw nb::type_error("a slab must be a memoryview");
  const Py_buffer* view = PyMemoryView_GET_BUFFER(slab.ptr());
  if (!PyBuffer_IsContiguous(view, 'C')) throw nb::index_error("a row is outside its slab");
  held.push_back(std::move(slab));
  return {number, view};
}

nb::list Gather(const nb::dict& slabs, size_t slab_rows, const Ints& rows, const Output& out) {
  if (slab_rows == 0) throw nb::value_error("a slab has no rows");
  const size_t size = RowSize(out, rows.size());
  std::vector<const uint8_t*> sources(rows.size());
  std::vector<nb::object> held;
  // A look-up costs as much as copying a small row, and many rows share a slab.
  std::vector<Slab> recent(kRecentSlabs);
  nb::list missing;
  for (size_t place = 0; place < rows.size(); ++place) {
    const size_t row = rows.data()[place], number = row / slab_rows;
    Slab& slab = recent[number % kRecentSlabs];
    if (slab.number != number) slab = FindSlab(slabs, number, held);
    if (slab.view == nullptr) {
      missing.append(place);
      continue;
    }
    const size_t start = row % slab_rows * size;
    if (start + size > static_cast<size_t>(slab.view->len)) {
      throw nb::index_error("a row is outside its slab");
    }
    sources[place] = static_cast<const uint8_t*>(slab.view->buf) + start;
  }
  {
    std::optional<GilReleased> released;
    if ((rows.size() - missing.size()) * size >= kWorthReleasing) released.emplace();
    for (size_t place = 0; place < sources.size(); ++place) {
      if (sources[place]) std::memcpy(out.data() + place * size, sources[place], size);
    }
  }
  return missing;
}

}  // namespace

NB_MODULE(chunks, module) {
  module.def("read_rows", ReadRows, "descriptor"_a, "offsets"_a, "out"_a.noconvert());
  module.attr("BRICK_SIDE") = chunks::kBrickSide;
  module.def("read_bricks", ReadBricks, "descriptor"_a, "offset"_a, "steps"_a, "start"_a,
             "out"_a.noconvert());
  module.def("unshuffle", Unshuffle, "shuffled"_a, "item_size"_a, "out"_a.noconvert());
  module.def("lzf_size", LzfSize, "packed"_a);
  module.def("is_zstd_chunk", IsChunk<chunks::IsZstdChunk>, "packed"_a, "size"_a);
  module.def("is_lz4_chunk", IsChunk<chunks::IsLz4Chunk>, "packed"_a, "size"_a);
  module.def("is_bitshuffle_chunk", IsChunk<chunks::IsBitshuffleChunk, uint64_t, bool>, "packed"_a,
             "size"_a, "item_size"_a, "zstd"_a);
  module.def("gather", Gather, "slabs"_a, "slab_rows"_a, "rows"_a, "out"_a.noconvert());
}
