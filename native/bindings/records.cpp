// Parsing examples. The module's other half is in records/files.cpp.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/records/shared.h"
#include "records/framing.h"
#include "records/parts.h"
#include "records/shards.h"
#include "records/survey.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::records;

namespace {

nb::bytes Copy(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// Parts of a buffer, all checked to lie within it.
class Slices {
 public:
  Slices(const Buffer& buffer, const Ints& starts, const Ints& ends)
      : buffer_(View(buffer)), starts_(View(starts)), ends_(View(ends)) {
    Require(starts_.size() == ends_.size());
    for (size_t i = 0; i < size(); ++i) {
      Require(0 <= starts_[i] && starts_[i] <= ends_[i] &&
              static_cast<uint64_t>(ends_[i]) <= buffer_.size());
    }
  }
  size_t size() const { return starts_.size(); }
  Bytes operator[](size_t i) const { return buffer_.subspan(starts_[i], ends_[i] - starts_[i]); }

 private:
  Bytes buffer_;
  Span<const int64_t> starts_, ends_;
};

void ParseFeatures(const HeldBatch& held, const Buffer& buffer, const Ints& starts,
                   const Ints& ends) {
  const Slices features(buffer, starts, ends);
  Require(features.size() == held.batch.rows && held.outputs.size() == 1);
  GilReleased released;
  Parser parser(held.batch);
  for (size_t i = 0; i < features.size(); ++i)
    parser.ParseFeature(i, features[i], starts.data()[i]);
}

void FillNumbers(const Column& column, const Buffer& buffer, const Ints& starts, const Ints& ends,
                 const Ints& counts, const Array<uint8_t>& marks, const Array<uint8_t>& out) {
  const Slices features(buffer, starts, ends);
  Require(counts.size() == features.size() && marks.size() == features.size());
  GilReleased released(out.size() * 10 * kCopySeconds + features.size() * kRowSeconds);
  size_t used = 0;
  for (size_t row = 0; row < features.size(); ++row) {
    const uint64_t count = counts.data()[row];
    if (count == 0) continue;
    Require(count <= (out.size() - used) / column.width);
    List list;
    if (!Measure(features[row], list) || !StoreNumbers(column, list, count, out.data() + used))
      marks.data()[row] = kOdd;
    used += count * column.width;
  }
}

// Notes the place of each step of some FeatureLists, or of each string of some Features.
void Split(const Buffer& buffer, const Ints& starts, const Ints& ends, bool steps,
           const Array<int64_t>& part_starts, const Array<int64_t>& part_ends) {
  const Slices wholes(buffer, starts, ends);
  Require(part_starts.size() == part_ends.size());
  GilReleased released;
  size_t used = 0;
  const auto note = [&](Bytes part) {
    Require(used < part_starts.size());
    part_starts.data()[used] = part.data() - buffer.data();
    part_ends.data()[used++] = part.end() - buffer.data();
    return true;
  };
  for (size_t row = 0; row < wholes.size(); ++row) {
    if (steps) {
      ForEachItem(wholes[row], note);
    } else if (List list; Measure(wholes[row], list)) {
      ForEachRun(list, note);
    }
  }
  Require(used == part_starts.size());
}

void PackParts(const Buffer& buffer, const Array<int64_t>& starts, const Array<int64_t>& ends,
               const Array<uint8_t>& out) {
  GilReleased released(out.size() * kCopySeconds + starts.size() * kRowSeconds);
  Pack(View(buffer), View(starts), View(ends), View(out));
}

// Copies each part of `buffer` to its place in `out`.
void Scatter(const Buffer& buffer, const Ints& starts, const Ints& ends, const Array<uint8_t>& out,
             const Ints& places) {
  const Slices parts(buffer, starts, ends);
  Require(places.size() == parts.size());
  GilReleased released;
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t place = places.data()[i];
    Require(place <= out.size() && parts[i].size() <= out.size() - place);
    std::copy(parts[i].begin(), parts[i].end(), out.data() + place);
  }
}

nb::list Strings(const Buffer& buffer, const Ints& starts, const Ints& ends) {
  const Slices parts(buffer, starts, ends);
  nb::list strings;
  for (size_t i = 0; i < parts.size(); ++i) strings.append(Copy(Text(parts[i])));
  return strings;
}

nb::object Entries(const nb::bytes& example) {
  nb::dict maps[2];
  const bool sound =
      ForEachEntry(View(example), [&](bool sequence, std::string_view key, Bytes value) {
        maps[sequence][Copy(key)] = Copy(Text(value));
        return true;
      });
  return sound ? nb::object(nb::make_tuple(maps[0], maps[1])) : nb::none();
}

nb::object Values(const nb::bytes& feature) {
  List list;
  if (!Measure(View(feature), list)) return nb::none();
  nb::list parts;
  if (list.kind == kBytes) {
    ForEachRun(list, [&](Bytes run) { return parts.append(Copy(Text(run))), true; });
  } else if (list.kind != kNoKind) {
    Column column;
    column.kind = list.kind;
    column.width = list.kind == kFloat ? 4 : 8;
    std::string numbers(list.count * column.width, '\0');
    auto* const out = reinterpret_cast<uint8_t*>(numbers.data());
    if (!StoreNumbers(column, list, list.count, out)) return nb::none();
    parts.append(Copy(numbers));
  }
  return nb::make_tuple(static_cast<int>(list.kind), parts);
}

nb::list Summaries(const Survey& survey, bool sequence) {
  nb::list summaries;
  for (const auto& [key, seen] : survey.keys[sequence]) {
    nb::dict descriptions;
    for (const auto& [text, count] : seen.descriptions) descriptions[Copy(text)] = count;
    const auto by_kind = [](const auto& n) { return nb::make_tuple(n[0], n[1], n[2], n[3]); };
    summaries.append(nb::make_tuple(Copy(key), seen.records, by_kind(seen.filled),
                                    by_kind(seen.empty), seen.fewest, seen.most, descriptions));
  }
  return summaries;
}

void BindExamples(nb::module_& module) {
  nb::enum_<Mode>(module, "Mode")
      .value("DENSE", Mode::kDense)
      .value("NUMBERS", Mode::kNumbers)
      .value("STRING", Mode::kString)
      .value("STRINGS", Mode::kStrings)
      .value("STEPS", Mode::kSteps);
  nb::class_<Column>(module, "Column")
      .def(
          "__init__",
          [](Column* self, const nb::bytes& key, Mode mode, const nb::bytes& description,
             uint8_t kind, uint64_t count, uint64_t width, int64_t lowest, int64_t highest,
             bool raw, bool text) {
            const bool whole = width == 4 || width == 8 || (kind == kInt64 && width <= 2);
            Require(width != 0 &&
                    (kind == kNoKind || ((kind == kFloat || kind == kInt64) && whole)));
            new (self)
                Column{String(key), mode, static_cast<Kind>(kind), count, width, lowest, highest,
                       raw,         text, String(description)};
          },
          "key"_a, "mode"_a, "description"_a, "kind"_a = 0, "count"_a = 0, "width"_a = 1,
          "lowest"_a = INT64_MIN, "highest"_a = INT64_MAX, "raw"_a = false, "text"_a = false)
      .def("fill", FillNumbers, "buffer"_a, "starts"_a, "ends"_a, "counts"_a, "marks"_a.noconvert(),
           "out"_a.noconvert());
  nb::class_<Schema>(module, "Schema").def(nb::init<std::vector<Column>, bool>());
  nb::class_<HeldBatch>(module, "Batch")
      .def(nb::init<const Schema&, size_t, Array<uint8_t>, std::vector<Array<uint8_t>>>(),
           "schema"_a, "rows"_a, "marks"_a.noconvert(), "outputs"_a.noconvert(),
           nb::keep_alive<1, 2>())
      .def("parse_features", ParseFeatures);
  nb::class_<Survey>(module, "Survey")
      .def(nb::init<>())
      .def("add",
           [](Survey& self, const Buffer& buffer, const Ints& starts, const Ints& ends) {
             const Slices examples(buffer, starts, ends);
             for (size_t i = 0; i < examples.size(); ++i) self.Add(examples[i]);
           })
      .def("summaries", Summaries)
      .def_ro("examples", &Survey::examples)
      .def_ro("longest", &Survey::longest)
      .def_ro("foreign", &Survey::foreign);
  module.def("split", Split, "buffer"_a, "starts"_a, "ends"_a, "steps"_a,
             "part_starts"_a.noconvert(), "part_ends"_a.noconvert());
  // Unlike NumPy's function, this keeps the GIL.
  module.def("any_set", [](const Buffer& flags) { return AnySet(View(flags)); });
  module.def("pack", PackParts, "buffer"_a, "starts"_a.noconvert(), "ends"_a.noconvert(),
             "out"_a.noconvert());
  module.def("scatter", Scatter, "buffer"_a, "starts"_a, "ends"_a, "out"_a.noconvert(), "places"_a);
  module.def("strings", Strings);
  module.def("entries", Entries);
  module.def("values", Values);
  module.def("first_step", [](const nb::bytes& steps) {
    std::string_view first = "";
    ForEachItem(View(steps), [&](Bytes step) { return first = Text(step), false; });
    return Copy(first);
  });
}

}  // namespace

NB_MODULE(records, module) {
  // Threads that are still reading at exit hold objects, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      errno = error.code().value();
      PyErr_SetFromErrno(PyExc_OSError);
    }
  });
  BindFiles(module);
  BindExamples(module);
  module.attr("LARGEST_RECORD") = kLargestRecord;
  module.attr("SOUND") = +kSound;
  module.attr("UNAVAILABLE") = +kUnavailable;
  module.attr("BAD_CHECKSUM") = +kBadChecksum;
  module.attr("MALFORMED") = +kMalformed;
  module.attr("UNKNOWN_KEY") = +kUnknownKey;
  module.attr("ABSENT") = +kAbsent;
  module.attr("ODD") = +kOdd;
}
