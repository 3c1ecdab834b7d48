#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "bindings/gil.h"
#include "chunks/bricks.h"
#include "chunks/frames.h"
#include "chunks/grid.h"
#include "chunks/open_file.h"
#include "chunks/rows.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;

namespace {

using Ints = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Input = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;
using Output = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
using Flags = nb::ndarray<bool, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <int kWidth>
using Table = nb::ndarray<const int64_t, nb::shape<-1, kWidth>, nb::c_contig, nb::device::cpu>;
using Numbers = std::vector<int64_t>;
using Stamp = std::optional<chunks::Stamp>;
// A file's path, or bytes that were read from it.
using Source = std::variant<nb::bytes, Input>;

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

Stamp ReadRowsAt(const nb::bytes& path, const Ints& offsets, const Output& out) {
  RowSize(out, offsets.size());
  const char* const name = path.c_str();
  GilReleased released;
  const chunks::OpenFile file(name);
  const int status = chunks::ReadRows(file.descriptor(), {offsets.data(), offsets.size()},
                                      {out.data(), out.size()});
  return status ? std::nullopt : file.stamp();
}

Span<uint8_t> KeptAt(const std::vector<Output>& kept, size_t n) {
  return n < kept.size() ? Span<uint8_t>(kept[n].data(), kept[n].size()) : Span<uint8_t>();
}

// Calls `read(reader, n)` for each of `numbers`, without the GIL. Gives those for which it said no,
// and the file's stamp after the last read.
template <typename Read>
std::pair<Numbers, Stamp> ReadEach(const chunks::Grid& grid, const Source& source,
                                   const Table<4>& entries, const Numbers& numbers,
                                   const Read& read) {
  const Input* const memory = std::get_if<Input>(&source);
  const char* const path = memory ? nullptr : std::get<nb::bytes>(source).c_str();
  GilReleased released;
  std::optional<chunks::OpenFile> file;
  chunks::Stored stored;
  if (memory) {
    stored.memory = {memory->data(), memory->size()};
  } else {
    stored.descriptor = file.emplace(path).descriptor();
  }
  const auto* const first = reinterpret_cast<const chunks::Entry*>(entries.data());
  chunks::GridReader reader(grid, {first, entries.shape(0)}, stored);
  Numbers unsound;
  for (size_t n = 0; n < numbers.size(); ++n) {
    if (!read(reader, n)) unsound.push_back(numbers[n]);
  }
  return {std::move(unsound), file ? file->stamp() : std::nullopt};
}

auto ReadSlabs(const chunks::Grid& grid, const Source& source, const Table<4>& entries,
               const Numbers& slabs, std::array<int64_t, 2> part, const Table<2>& wanted,
               const Output& out, const std::vector<Output>& kept) {
  const Span<const chunks::WantedRow> rows(
      reinterpret_cast<const chunks::WantedRow*>(wanted.data()), wanted.shape(0));
  return ReadEach(grid, source, entries, slabs, [&](chunks::GridReader& reader, size_t n) {
    return reader.ReadSlab(slabs[n], part[0], part[1], rows, {out.data(), out.size()},
                           KeptAt(kept, n));
  });
}

auto ReadBox(const chunks::Grid& grid, const Source& source, const Table<4>& entries,
             const Numbers& numbers, const Numbers& start,
             const nb::ndarray<uint8_t, nb::device::cpu>& out, const std::vector<Output>& kept,
             size_t decoded) {
  const size_t axes = grid.shape.size(), item = grid.encoding.item_size;
  if (out.ndim() != axes + 1 || out.shape(axes) != item || (item > 1 && out.stride(axes) != 1)) {
    throw nb::value_error("this box does not hold the array's items");
  }
  const chunks::Box box{out.data(), start, Numbers(out.shape_ptr(), out.shape_ptr() + axes),
                        Numbers(out.stride_ptr(), out.stride_ptr() + axes)};
  return ReadEach(grid, source, entries, numbers, [&](chunks::GridReader& reader, size_t n) {
    const Span<uint8_t> chunk = KeptAt(kept, n);
    if (n >= decoded) return reader.ReadChunk(numbers[n], box, chunk);
    reader.Place(numbers[n], {chunk.data(), chunk.size()}, box);
    return true;
  });
}

void MakeGrid(chunks::Grid* self, Numbers shape, Numbers steps, size_t item_size,
              std::vector<int> filters, std::vector<std::pair<size_t, size_t>> swaps,
              const Libdeflate* library) {
  new (self) chunks::Grid(std::move(shape), std::move(steps),
                          {item_size, std::move(filters), std::move(swaps), library});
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

// Looks a slab up, and adds it to `held`, since another thread may evict it while we copy.
Slab FindSlab(const nb::dict& slabs, size_t number, std::vector<nb::object>& held) {
#if PY_VERSION_HEX >= 0x030D0000  // Without a GIL, a borrowed reference could be gone at once.
  PyObject* slab;
  if (PyDict_GetItemRef(slabs.ptr(), nb::int_(number).ptr(), &slab) < 0) throw nb::python_error();
#else
  PyObject* slab = PyDict_GetItem(slabs.ptr(), nb::int_(number).ptr());
  Py_XINCREF(slab);
#endif
  if (slab == nullptr) return {number, nullptr};
  held.push_back(nb::steal(slab));
  if (!PyMemoryView_Check(slab)) throw nb::type_error("a slab must be a memoryview");
  const Py_buffer* view = PyMemoryView_GET_BUFFER(slab);
  if (!PyBuffer_IsContiguous(view, 'C')) throw nb::index_error("a row is outside its slab");
  return {number, view};
}

// The numbers of the rows' slabs, and the bytes of the rows, both in order.
std::pair<Numbers, nb::bytes> Sorted(std::vector<chunks::WantedRow> rows, int64_t slab_rows) {
  const auto is_before = [](chunks::WantedRow a, chunks::WantedRow b) { return a.row < b.row; };
  if (!std::is_sorted(rows.begin(), rows.end(), is_before)) {
    std::sort(rows.begin(), rows.end(), is_before);
  }
  Numbers slabs;
  for (const chunks::WantedRow& wanted : rows) {
    const int64_t slab = wanted.row / slab_rows;
    if (slabs.empty() || slabs.back() != slab) slabs.push_back(slab);
  }
  return {std::move(slabs), nb::bytes(rows.data(), rows.size() * sizeof(chunks::WantedRow))};
}

auto Gather(const nb::dict& slabs, const Flags& used, size_t slab_rows, const Ints& rows,
            const Output& out) {
  if (slab_rows == 0) throw nb::value_error("a slab has no rows");
  const size_t size = RowSize(out, rows.size());
  std::vector<const uint8_t*> sources(rows.size());
  std::vector<nb::object> held;
  // A look-up costs as much as copying a small row, and many rows share a slab.
  std::vector<Slab> recent(kRecentSlabs);
  std::vector<chunks::WantedRow> missing;
  for (size_t place = 0; place < rows.size(); ++place) {
    const size_t row = rows.data()[place], number = row / slab_rows;
    Slab& slab = recent[number % kRecentSlabs];
    if (number >= used.size()) throw nb::index_error("a row is outside its dataset");
    if (slab.number != number) {
      slab = FindSlab(slabs, number, held);
      used.data()[number] = true;
    }
    if (slab.view == nullptr) {
      missing.push_back({rows.data()[place], static_cast<int64_t>(place)});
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
  return Sorted(std::move(missing), slab_rows);
}

}  // namespace

NB_MODULE(chunks, module) {
  module.def("read_rows", ReadRows, "descriptor"_a, "offsets"_a, "out"_a.noconvert());
  module.def("read_rows_at", ReadRowsAt, "path"_a, "offsets"_a, "out"_a.noconvert());
  nb::class_<chunks::Grid>(module, "Grid")
      .def("__init__", MakeGrid, "shape"_a, "chunks"_a, "item_size"_a, "filters"_a, "swaps"_a,
           "library"_a.none(), nb::keep_alive<1, 7>())
      .def("read_slabs", ReadSlabs, "source"_a, "entries"_a, "slabs"_a, "part"_a, "wanted"_a,
           "out"_a.noconvert(), "kept"_a.noconvert())
      .def("read_box", ReadBox, "source"_a, "entries"_a, "numbers"_a, "start"_a,
           "out"_a.noconvert(), "kept"_a.noconvert(), "decoded"_a);
  module.attr("BRICK_SIDE") = chunks::kBrickSide;
  module.def("read_bricks", ReadBricks, "descriptor"_a, "offset"_a, "steps"_a, "start"_a,
             "out"_a.noconvert());
  module.def("unshuffle", Unshuffle, "shuffled"_a, "item_size"_a, "out"_a.noconvert());
  module.def("lzf_size", LzfSize, "packed"_a);
  module.def("is_zstd_chunk", IsChunk<chunks::IsZstdChunk>, "packed"_a, "size"_a);
  module.def("is_lz4_chunk", IsChunk<chunks::IsLz4Chunk>, "packed"_a, "size"_a);
  module.def("is_bitshuffle_chunk", IsChunk<chunks::IsBitshuffleChunk, uint64_t, bool>, "packed"_a,
             "size"_a, "item_size"_a, "zstd"_a);
  module.def("gather", Gather, "slabs"_a, "used"_a.noconvert(), "slab_rows"_a, "rows"_a,
             "out"_a.noconvert());
}
