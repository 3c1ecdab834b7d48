#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <type_traits>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "gather/columns.h"

namespace nb = nanobind;
using namespace feedline;
using namespace feedline::gather;

namespace {

constexpr double kRowSeconds = 1e-8;

// The memory of a contiguous array of any type. This takes a fraction of nb::ndarray's time.
class Memory {
 public:
  Memory(nb::handle array, bool writable) {
    const int flags = PyBUF_C_CONTIGUOUS | (writable ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(array.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ~Memory() { PyBuffer_Release(&view_); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  template <typename T>
  Span<T> As() const {
    Require(sizeof(T) == 1 || (view_.itemsize == sizeof(T) &&
                               reinterpret_cast<uintptr_t>(view_.buf) % alignof(T) == 0));
    return {static_cast<T*>(view_.buf), view_.len / sizeof(T)};
  }

 private:
  Py_buffer view_;
};

// Takes an array, or a tuple of a buffer, starts and ends. `held` keeps their memory in place.
template <typename Byte, typename Place>
Values<Byte, Place> Hold(nb::handle values, std::deque<Memory>& held) {
  const auto hold = [&](nb::handle array) -> const Memory& {
    return held.emplace_back(array, !std::is_const_v<Byte>);
  };
  if (!nb::isinstance<nb::tuple>(values)) return {hold(values).template As<Byte>(), {}, {}};
  const auto three = nb::borrow<nb::tuple>(values);
  Require(three.size() == 3);
  return {hold(three[0]).template As<Byte>(), hold(three[1]).template As<Place>(),
          hold(three[2]).template As<Place>()};
}

// A Table, with the arrays that it points into.
class HeldTable {
 public:
  using Given = std::vector<std::pair<uint64_t, nb::list>>;  // each column's unit and parts

  HeldTable(const std::vector<int64_t>& counts, const Given& columns)
      : table_(counts, Columns(columns)) {}
  HeldTable(const HeldTable&) = delete;
  HeldTable& operator=(const HeldTable&) = delete;

  uint64_t size() const { return table_.Size(); }

  std::vector<uint64_t> Measure(const Ints& rows) const {
    GilReleased released(rows.size() * kRowSeconds);
    return table_.Measure(View(rows));
  }

  // Each job is some rows, and an output for each column.
  void Copy(const std::vector<std::pair<Ints, nb::list>>& jobs) const {
    std::deque<Memory> held;
    std::vector<std::vector<Output>> outputs(jobs.size());
    size_t size = 0;
    for (size_t i = 0; i < jobs.size(); ++i) {
      for (const nb::handle one : jobs[i].second) {
        size += outputs[i].emplace_back(Hold<uint8_t, int64_t>(one, held)).data.size();
      }
    }
    GilReleased released(size * kCopySeconds);
    for (size_t i = 0; i < jobs.size(); ++i) table_.Copy(View(jobs[i].first), outputs[i]);
  }

 private:
  std::vector<Column> Columns(const Given& given) {
    std::vector<Column> columns;
    for (const auto& [unit, parts] : given) {
      Column& column = columns.emplace_back(Column{unit, false, {}});
      for (const nb::handle part : parts) {
        column.ragged |= nb::isinstance<nb::tuple>(part);
        column.parts.push_back(Hold<const uint8_t, const int64_t>(part, held_));
      }
    }
    return columns;
  }

  std::deque<Memory> held_;
  const Table table_;
};

}  // namespace

NB_MODULE(gather, module) {
  // A thread that is still shuffling at exit holds a table, which is no leak.
  nb::set_leak_warnings(false);
  nb::class_<HeldTable>(module, "Table")
      .def(nb::init<const std::vector<int64_t>&, const HeldTable::Given&>())
      .def("size", &HeldTable::size)
      .def("measure", &HeldTable::Measure)
      .def("copy", &HeldTable::Copy);
}
