#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "gather/columns.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::gather;

namespace {

// Reads tuples of bytes, with starts and ends if they are ragged, and keeps their arrays alive.
template <typename Byte, typename Place>
struct Arrays {
  Values<Byte, Place> Add(nb::handle object) {
    const auto tuple = nb::cast<nb::tuple>(object);
    Require(tuple.size() == 1 || tuple.size() == 3);
    const auto place = [&](int i) {
      return View(places.emplace_back(nb::cast<Array<Place>>(tuple[i], false)));
    };
    const Span<Byte> data = View(bytes.emplace_back(nb::cast<Array<Byte>>(tuple[0], false)));
    if (tuple.size() == 1) return {data, {}, {}};
    return {data, place(1), place(2)};
  }

  std::vector<Array<Byte>> bytes;
  std::vector<Array<Place>> places;
};

// A Table, with the arrays that it points into.
class HeldTable {
 public:
  HeldTable(const std::vector<int64_t>& counts,
            const std::vector<std::pair<uint64_t, nb::list>>& columns)
      : table_(counts, Columns(columns)) {}

  std::vector<uint64_t> Measure(const Ints& rows) const { return table_.Measure(View(rows)); }

  // Each job is some rows, and an output for each column.
  void Copy(const std::vector<std::pair<Ints, nb::list>>& jobs) const {
    Arrays<uint8_t, int64_t> arrays;
    std::vector<std::vector<Output>> outputs(jobs.size());
    size_t size = 0;
    for (size_t i = 0; i < jobs.size(); ++i) {
      for (const nb::handle one : jobs[i].second) {
        size += outputs[i].emplace_back(arrays.Add(one)).data.size();
      }
    }
    std::optional<GilReleased> released;
    if (size > kQuickCopyBytes) released.emplace();
    for (size_t i = 0; i < jobs.size(); ++i) table_.Copy(View(jobs[i].first), outputs[i]);
  }

 private:
  std::vector<Column> Columns(const std::vector<std::pair<uint64_t, nb::list>>& given) {
    std::vector<Column> columns;
    for (const auto& [unit, parts] : given) {
      Column& column = columns.emplace_back(
          Column{unit, parts.size() && nb::cast<nb::tuple>(parts[0]).size() > 1, {}});
      for (const nb::handle part : parts) column.parts.push_back(arrays_.Add(part));
    }
    return columns;
  }

  Arrays<const uint8_t, const int64_t> arrays_;
  const Table table_;
};

}  // namespace

NB_MODULE(gather, module) {
  // A thread that is still shuffling at exit holds a table, which is no leak.
  nb::set_leak_warnings(false);
  nb::class_<HeldTable>(module, "Table")
      .def(nb::init<const std::vector<int64_t>&,
                    const std::vector<std::pair<uint64_t, nb::list>>&>())
      .def("measure", &HeldTable::Measure)
      .def("copy", &HeldTable::Copy);
}
