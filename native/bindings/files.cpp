#include <nanobind/stl/vector.h>

#include <optional>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "files/batch.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::files;

namespace {

using Places = Array<int64_t>;

// A FileBatch, with the objects whose memory it uses.
struct Batch {
  Batch(const nb::bytes& folder, nb::bytes joined, Ints bounds, Ints indices, int64_t largest_file,
        Places starts, Places ends)
      : joined(joined),
        bounds(bounds),
        indices(indices),
        starts(starts),
        ends(ends),
        files({folder.c_str(), folder.size()}, {View(joined), View(bounds)}, View(indices),
              largest_file, View(starts), View(ends)) {}

  void MoveTo(Array<uint8_t> larger) {
    {
      std::optional<GilReleased> released;
      if (files.used() > 0) released.emplace();
      files.MoveTo(View(larger));
    }
    buffer = larger;
  }

  nb::bytes joined;
  Ints bounds, indices;
  Places starts, ends;
  Array<uint8_t> buffer;
  FileBatch files;
};

// NumPy would release the GIL for this, though it takes far less time than getting it back.
void TakeLabels(const Array<const int32_t>& labels, const Ints& indices, const Places& out) {
  Require(out.size() == indices.size());
  for (size_t row = 0; row < indices.size(); ++row) {
    const size_t index = indices.data()[row];
    if (index >= labels.size()) throw nb::index_error("there is no label of this number");
    out.data()[row] = labels.data()[index];
  }
}

}  // namespace

NB_MODULE(files, module) {
  nb::class_<Batch>(module, "FileBatch")
      .def(nb::init<const nb::bytes&, nb::bytes, Ints, Ints, int64_t, Places, Places>(), "folder"_a,
           "joined"_a, "bounds"_a, "indices"_a, "largest_file"_a, "starts"_a.noconvert(),
           "ends"_a.noconvert())
      .def("move_to", &Batch::MoveTo, "buffer"_a.noconvert())
      .def("next_round", [](Batch& self) { return self.files.NextRound(); })
      .def(
          "read",
          [](Batch& self, size_t start, size_t stop, double seconds) {
            GilReleased released;
            self.files.Read(start, stop, seconds);
          },
          "start"_a, "stop"_a, "seconds"_a)
      .def_prop_ro("used", [](const Batch& self) { return self.files.used(); })
      .def_prop_ro("lacking", [](const Batch& self) { return self.files.lacking(); })
      .def("seconds_for_file", [](const Batch& self) { return self.files.SecondsForFile(); })
      .def("refused", [](const Batch& self) { return self.files.Refused(); });
  module.def("take_labels", TakeLabels, "labels"_a.noconvert(), "indices"_a, "out"_a.noconvert());
  module.def(
      "measure_strings",
      [](const nb::bytes& joined, const Ints& bounds, const Ints& indices, const Places& starts,
         const Places& ends) {
        return Measure({View(joined), View(bounds)}, View(indices), View(starts), View(ends));
      },
      "joined"_a, "bounds"_a, "indices"_a, "starts"_a.noconvert(), "ends"_a.noconvert());
  module.def(
      "pack_strings",
      [](const nb::bytes& joined, const Ints& bounds, const Ints& indices,
         const Array<uint8_t>& out) {
        Pack({View(joined), View(bounds)}, View(indices), View(out));
      },
      "joined"_a, "bounds"_a, "indices"_a, "out"_a.noconvert());
}
