#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "tar/examples.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::tar;

namespace {

// About how long it takes to check the headers of an example.
constexpr double kExampleSeconds = 1e-6;

template <typename Values>
nb::bytes Copy(const Values& values) {
  return nb::bytes(values.data(), values.size() * sizeof(*values.data()));
}

nb::list Copies(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(Copy(text));
  return list;
}

std::vector<std::string> Strings(const nb::list& list) {
  std::vector<std::string> texts;
  for (const nb::handle each : list) {
    const auto text = nb::cast<nb::bytes>(each);
    texts.emplace_back(text.c_str(), text.size());
  }
  return texts;
}

// Gives each example's key, which is empty if its headers are damaged.
nb::list FindValues(const Buffer& buffer, const Ints& starts, const Ints& ends,
                    const nb::list& wanted, const Array<int64_t>& places) {
  const std::vector<std::string> suffixes = Strings(wanted);
  std::vector<std::string> keys(starts.size());
  const size_t width = 2 * suffixes.size();
  Require(ends.size() == keys.size() && places.size() == keys.size() * width);
  {
    GilReleased released(keys.size() * kExampleSeconds);
    for (size_t row = 0; row < keys.size(); ++row) {
      const Span<int64_t> own = View(places).subspan(row * width, width);
      if (!Find(View(buffer), starts.data()[row], ends.data()[row], suffixes, own, keys[row])) {
        keys[row].clear();
      }
    }
  }
  return Copies(keys);
}

void BindScanner(nb::module_& module) {
  using Unlocked = nb::call_guard<GilReleased>;
  nb::enum_<Stop>(module, "Stop")
      .value("PAUSE", Stop::kPause)
      .value("CUT", Stop::kCut)
      .value("ZEROS", Stop::kZeros)
      .value("BAD_CHECKSUM", Stop::kBadChecksum)
      .value("BAD_FIELD", Stop::kBadField)
      .value("TOO_MANY_SUFFIXES", Stop::kTooManySuffixes);
  nb::class_<Scanned>(module, "Scanned")
      .def_prop_ro("members", [](const Scanned& self) { return Copy(self.members); })
      .def_prop_ro("examples", [](const Scanned& self) { return Copy(self.examples); })
      .def_ro("stop", &Scanned::stop)
      .def_ro("position", &Scanned::position)
      .def_ro("last", &Scanned::last)
      .def_ro("fault", &Scanned::fault);
  nb::class_<Scanner>(module, "Scanner")
      .def(nb::init<>())
      .def("scan", &Scanner::Scan, Unlocked())
      .def_prop_ro("digest", &Scanner::digest)
      .def("suffixes", [](const Scanner& self) { return Copies(self.suffixes()); })
      .def("kinds", [](const Scanner& self) {
        nb::list kinds;
        for (const auto& [count, name] : self.kinds()) {
          kinds.append(nb::make_tuple(count, Copy(name)));
        }
        return kinds;
      });
  module.def("find_non_zero", FindNonZero, Unlocked());
  module.def("find_header", FindHeader, Unlocked());
}

void BindTable(nb::module_& module) {
  const auto set = [](Table& self, size_t shard, const Array<const uint32_t>& members,
                      const Array<const uint32_t>& ends, const nb::list& suffixes) {
    const auto* const first = reinterpret_cast<const Member*>(members.data());
    Require(members.size() % 3 == 0 && reinterpret_cast<uintptr_t>(first) % alignof(Member) == 0);
    self.Set(shard, {first, members.size() / 3}, View(ends), Strings(suffixes));
  };
  const auto members = [](const Table& self, size_t shard, size_t example) {
    nb::list found;
    for (const Member& one : self.Of(shard, example)) {
      found.append(nb::make_tuple(one.start * kBlock, Copy(self.Suffix(shard, one))));
    }
    return found;
  };
  const auto select = [](const Table& self, const Ints& indices, const nb::list& wanted) {
    const Selection s = self.Select(View(indices), Strings(wanted));
    return nb::make_tuple(s.largest, s.largest_row, Copy(s.ranges), Copy(s.places), Copy(s.firsts),
                          Copy(s.bounds));
  };
  // Without a GIL, `lock_self` makes the calls come one at a time.
  nb::class_<Table>(module, "Table")
      .def(nb::init<std::vector<int64_t>>())
      .def("set", set, "shard"_a, "members"_a.noconvert(), "ends"_a.noconvert(), "suffixes"_a,
           nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>(), nb::lock_self())
      .def("members", members, nb::lock_self())
      .def("select", select, nb::lock_self());
}

}  // namespace

NB_MODULE(tar, module) {
  // It has the type `Extent`, and turns system errors into Python's.
  nb::module_::import_("feedline._native.records");
  nb::set_leak_warnings(false);
  BindScanner(module);
  BindTable(module);
  module.def("find_values", FindValues, "buffer"_a, "starts"_a, "ends"_a, "suffixes"_a,
             "places"_a.noconvert());
  module.def(
      "read_digits",
      [](const Buffer& buffer, const Ints& starts, const Ints& ends, const Array<int64_t>& out) {
        return ReadDigits(View(buffer), View(starts), View(ends), View(out));
      },
      "buffer"_a, "starts"_a, "ends"_a, "out"_a.noconvert());
  module.attr("LARGEST_RANGE") = kLargestRange;
  module.attr("ABSENT") = kAbsent;
  module.attr("TWICE") = kTwice;
  module.attr("MOST_SUFFIXES") = kMostSuffixes;
}
