// Scanning shards, and reading their records.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/records/shared.h"
#include "records/framing.h"
#include "records/parts.h"
#include "records/shards.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace feedline::records {
namespace {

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

}  // namespace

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
  module.def("join", JoinParts, "parts"_a, "out"_a.noconvert());
  module.def("join_and_scan", JoinAndScan, "parts"_a, "out"_a.noconvert());
  module.def("interleave", InterleaveBlocks, "blocks"_a, "lanes"_a, "margins"_a,
             "buffer"_a.noconvert(), "starts"_a.noconvert(), "ends"_a.noconvert(),
             "indices"_a.noconvert());
}

}  // namespace feedline::records
