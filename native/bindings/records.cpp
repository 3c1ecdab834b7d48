#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <system_error>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "records/framing.h"
#include "records/parts.h"
#include "records/shards.h"
#include "records/survey.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::records;

namespace {

// About how long it takes to look up a row's entry in a large table.
constexpr double kRowSeconds = 1e-8;

std::string String(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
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

// A Batch, with the arrays that it points into.
struct HeldBatch {
  HeldBatch(const Schema& schema, size_t rows, Array<uint8_t> all_marks,
            std::vector<Array<uint8_t>> outs)
      : batch{&schema, rows, {}}, marks(std::move(all_marks)), outputs(std::move(outs)) {
    Require(outputs.size() == schema.columns().size() && marks.size() == rows * outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Column& column = schema.columns()[i];
      Batch::Output output{marks.data() + i * rows, outputs[i].data(), {}};
      if (column.mode == Mode::kDense) {
        Require(outputs[i].size() == rows * column.count * column.width);
      } else {
        Require(outputs[i].size() == 3 * rows * sizeof(int64_t));
        auto* const places = reinterpret_cast<int64_t*>(outputs[i].data());
        output.places = {places, places + rows, places + 2 * rows};
      }
      batch.outputs.push_back(output);
    }
  }

  Batch batch;
  Array<uint8_t> marks;
  std::vector<Array<uint8_t>> outputs;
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

// Any rows, or those from a start to a stop.
using Rows = std::variant<std::pair<int64_t, int64_t>, Ints>;

std::vector<int64_t> Listed(const Rows& rows, size_t most) {
  if (const Ints* const any = std::get_if<Ints>(&rows))
    return {View(*any).begin(), View(*any).end()};
  const auto [start, stop] = std::get<0>(rows);
  Require(0 <= start && start <= stop && static_cast<uint64_t>(stop) <= most);
  std::vector<int64_t> listed(stop - start);
  std::iota(listed.begin(), listed.end(), start);
  return listed;
}

int Read(const Shards& shards, const Ints& indices, const Rows& rows,
         const std::optional<Array<uint8_t>>& buffer, const Ints& starts,
         const Array<uint8_t>& status, const HeldBatch* held, const std::shared_ptr<File>& file) {
  const Destination to{buffer ? View(*buffer) : Span<uint8_t>(), View(starts), View(status),
                       held ? &held->batch : nullptr};
  Request request;  // It may be a file's last owner, and needs the GIL to let go of it.
  GilReleased released;
  const std::vector<int64_t> listed = Listed(rows, indices.size());
  request = shards.Plan(View(indices), {listed.data(), listed.size()}, file);
  return Fetch(request, to);
}

int ReadRanges(const Shards& shards, const Ints& ranges, const Rows& rows,
               const Array<uint8_t>& buffer, const Ints& starts, const Array<uint8_t>& status,
               const std::shared_ptr<File>& file) {
  Request request;  // as above
  GilReleased released;
  const std::vector<int64_t> listed = Listed(rows, ranges.size() / 3);
  request = shards.PlanRanges(View(ranges), {listed.data(), listed.size()}, file);
  return Fetch(request, {View(buffer), View(starts), View(status), nullptr, false});
}

void CheckRecords(const Buffer& buffer, const Ints& starts, const Ints& ends, size_t first,
                  size_t stop, const Array<uint8_t>& status, const HeldBatch* held) {
  const Destination to{{}, View(starts), View(status), held ? &held->batch : nullptr};
  // Checking and parsing takes ten times as long as copying, at most.
  GilReleased released(10 * buffer.size() * kCopySeconds);
  Check(View(buffer), View(ends), first, stop, to);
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

std::vector<Bytes> Views(const std::vector<Buffer>& buffers) {
  std::vector<Bytes> views;
  for (const Buffer& buffer : buffers) views.push_back(View(buffer));
  return views;
}

void JoinParts(const std::vector<Buffer>& parts, const Array<uint8_t>& out) {
  GilReleased released(out.size() * kCopySeconds);
  Join(Views(parts), View(out));
}

Scanned JoinAndScan(const std::vector<Buffer>& parts, const Array<uint8_t>& out) {
  GilReleased released(out.size() * 2 * kCopySeconds);
  Join(Views(parts), View(out));
  return Scan({-1, 0, out.size(), out.data()}, 0, 0);
}

// Where each record begins, from where the scan began, and where the last ends.
nb::bytes Bounds(const Scanned& found) {
  std::vector<int64_t> bounds(found.sizes.size() + 1);
  for (size_t i = 1; i < bounds.size(); ++i)
    bounds[i] = bounds[i - 1] + found.sizes[i - 1] + kFraming;
  return nb::bytes(bounds.data(), sizeof(int64_t) * bounds.size());
}

void InterleaveBlocks(const std::vector<std::tuple<Buffer, Ints, int64_t>>& given, size_t lanes,
                      std::pair<uint32_t, uint32_t> margins, const Array<uint8_t>& buffer,
                      const Array<int64_t>& starts, const Array<int64_t>& ends,
                      const Array<int64_t>& indices) {
  std::vector<Block> blocks;
  for (const auto& [data, bounds, first] : given)
    blocks.push_back({View(data), View(bounds), first});
  GilReleased released(buffer.size() * kCopySeconds);
  Interleave(
      blocks, lanes,
      {View(buffer), View(starts), View(ends), View(indices), margins.first, margins.second});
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

void BindFiles(nb::module_& module) {
  using Unlocked = nb::call_guard<GilReleased>;
  nb::enum_<Stop>(module, "Stop")
      .value("END", Stop::kEnd)
      .value("PAUSE", Stop::kPause)
      .value("BAD_HEADER", Stop::kBadHeader)
      .value("CUT_HEADER", Stop::kCutHeader)
      .value("CUT_PAYLOAD", Stop::kCutPayload)
      .value("TOO_LARGE", Stop::kTooLarge);
  nb::class_<Scanned>(module, "Scanned")
      .def_prop_ro("sizes",
                   [](const Scanned& s) { return nb::bytes(s.sizes.data(), 4 * s.sizes.size()); })
      .def_prop_ro("bounds", Bounds)
      .def_ro("position", &Scanned::position)
      .def_ro("stop", &Scanned::stop)
      .def_ro("claimed", &Scanned::claimed)
      .def_ro("digest", &Scanned::digest);
  nb::class_<Extent>(module, "Extent")
      .def(nb::init<int, uint64_t, uint64_t>())
      .def(
          "__init__",
          [](Extent* self, const Buffer& memory) {
            new (self) Extent{-1, 0, memory.size(), memory.data()};
          },
          "memory"_a.noconvert(), nb::keep_alive<1, 2>())
      .def_ro("size", &Extent::size)
      .def("scan", Scan, Unlocked())
      .def("end_of_damaged", EndOfDamaged, Unlocked())
      .def("find_header", FindHeader, Unlocked());
  nb::class_<Descriptor>(module, "Descriptor").def(nb::init<int>()).def("fileno", &Descriptor::fd);
  nb::class_<File>(module, "File")
      .def(nb::init<std::shared_ptr<Descriptor>, uint64_t, int64_t>())
      .def("__init__",
           [](File* self, const nb::bytes& path, int64_t size, int64_t modified, int64_t changed,
              bool keep) { new (self) File(String(path), {size, modified, changed}, keep); });
  nb::class_<Shards>(module, "Shards")
      .def(nb::init<std::vector<int64_t>, uint64_t>(), "bounds"_a, "mapping_limit"_a = 0)
      .def("set_index",
           [](Shards& self, size_t shard, const Ints& starts, const Array<const uint32_t>& sizes) {
             self.SetIndex(shard, {{View(starts).begin(), View(starts).end()},
                                   {View(sizes).begin(), View(sizes).end()}});
           })
      .def("set_file", &Shards::SetFile, "shard"_a, "file"_a.none())
      .def_prop_ro("slow", &Shards::slow)
      .def("offset", &Shards::Offset)
      .def(
          "lay_out",
          [](const Shards& self, const Ints& indices, const Array<int64_t>& starts,
             const Array<int64_t>& ends) {
            GilReleased released(indices.size() * kRowSeconds);
            return self.LayOut(View(indices), View(starts), View(ends));
          },
          "indices"_a, "starts"_a.noconvert(), "ends"_a.noconvert())
      .def("read_ranges", ReadRanges, "ranges"_a, "rows"_a, "buffer"_a.noconvert(), "starts"_a,
           "status"_a.noconvert(), "file"_a.none())
      .def("read", Read, "indices"_a, "rows"_a, "buffer"_a.noconvert().none(), "starts"_a,
           "status"_a.noconvert(), "batch"_a.none(), "file"_a.none());
  module.def("check", CheckRecords, "buffer"_a, "starts"_a, "ends"_a, "first"_a, "stop"_a,
             "status"_a.noconvert(), "batch"_a.none());
  module.def("masked_crc32c", [](const nb::bytes& data) { return MaskedCrc32c(View(data)); });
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
  // Unlike NumPy's functions, these two keep the GIL.
  module.def("any_set", [](const Buffer& flags) { return AnySet(View(flags)); });
  module.def("total_size", [](const Ints& starts, const Ints& ends) {
    return TotalSize(View(starts), View(ends));
  });
  module.def("join", JoinParts, "parts"_a, "out"_a.noconvert());
  module.def("join_and_scan", JoinAndScan, "parts"_a, "out"_a.noconvert());
  module.def("interleave", InterleaveBlocks, "blocks"_a, "lanes"_a, "margins"_a,
             "buffer"_a.noconvert(), "starts"_a.noconvert(), "ends"_a.noconvert(),
             "indices"_a.noconvert());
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
