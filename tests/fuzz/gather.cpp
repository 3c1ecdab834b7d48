// Picking, packing and interleaving rows, against plain loops. One number may be wrong, which must
// end in an exception or in some result, but never outside a buffer.
#include <random>
#include <stdexcept>
#include <utility>

#include "fuzz/input.h"
#include "gather/columns.h"
#include "records/parts.h"

using namespace feedline;

namespace {

using Numbers = std::vector<int64_t>;

class Chooser {
 public:
  explicit Chooser(Input& input)
      : bytes_(input.bytes()),
        random_(input.Between(0, UINT32_MAX)),
        wrong_(input.Flag() ? input.Between(-4, 300) : input.Between(INT64_MIN, INT64_MAX)),
        until_wrong_(input.Flag() ? input.Between(0, 60) : -1) {}

  int64_t Below(int64_t limit) { return random_() % limit; }
  // Gives `right`, except once.
  int64_t Mostly(int64_t right) { return until_wrong_-- == 0 ? (spoilt = true, wrong_) : right; }
  Buffer Data(size_t size) {
    Buffer data(size);
    for (uint8_t& byte : data) byte = bytes_.empty() ? random_() : bytes_[Below(bytes_.size())];
    return data;
  }

  bool spoilt = false;

 private:
  const Bytes bytes_;
  std::minstd_rand random_;
  const int64_t wrong_;
  int64_t until_wrong_;
};

struct Stored {
  Buffer data;
  Numbers starts, ends;
};

// Adds each row's bytes to `values`.
Stored Store(Chooser& choose, int64_t rows, int64_t unit, bool ragged,
             std::vector<Buffer>& values) {
  const int64_t units = ragged ? choose.Below(20) : rows;
  Stored part{choose.Data(units * unit), {}, {}};
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = ragged ? choose.Below(units + 1) : row;
    const int64_t end = start + (ragged ? choose.Below(units - start + 1) : 1);
    values.emplace_back(part.data.begin() + start * unit, part.data.begin() + end * unit);
    if (!ragged) continue;
    part.starts.push_back(choose.Mostly(start));
    part.ends.push_back(choose.Mostly(end));
  }
  return part;
}

void CheckTable(Chooser& choose) {
  constexpr int64_t kUnits[] = {1, 3, 4, 8, 100};
  const int64_t unit = kUnits[choose.Below(5)];
  gather::Column column{static_cast<uint64_t>(unit), choose.Below(2) == 1, {}};
  std::vector<Stored> parts(1 + choose.Below(5));
  std::vector<Buffer> values;
  Numbers counts, rows;
  for (Stored& part : parts) {
    const int64_t count = choose.Below(6);
    part = Store(choose, count, unit, column.ragged, values);
    counts.push_back(choose.Mostly(count));
    column.parts.push_back({Readable(part.data), Readable(part.starts), Readable(part.ends)});
  }
  Buffer expected;
  Numbers stops;
  for (int64_t left = values.empty() ? 0 : choose.Below(12); left > 0; --left) {
    const int64_t row = choose.Below(values.size());
    rows.push_back(choose.Mostly(row));
    expected.insert(expected.end(), values[row].begin(), values[row].end());
    stops.push_back(expected.size() / unit);
  }
  const gather::Table table(counts, {column});
  const uint64_t units = table.Measure(Readable(rows))[0], size = table.Size();
  Stored out{Buffer(expected.size()), Numbers(rows.size()), Numbers(rows.size())};
  table.Copy(Readable(rows), {{Writable(out.data), Writable(out.starts), Writable(out.ends)}});
  if (choose.spoilt) return;
  uint64_t all = 0;
  for (const Buffer& value : values) all += value.size();
  REQUIRE(size == all && units * unit == expected.size() && out.data == expected);
  REQUIRE(!column.ragged || out.ends == stops);
  for (size_t i = 1; column.ragged && i < rows.size(); ++i) REQUIRE(out.starts[i] == stops[i - 1]);
}

void CheckPacking(Chooser& choose) {
  std::vector<Buffer> values;
  Stored part = Store(choose, choose.Below(40), 1, true, values);
  std::vector<Bytes> views;
  size_t size = 0;
  for (const Buffer& value : values) size += views.emplace_back(Readable(value)).size();
  const int64_t total = records::TotalSize(Readable(part.starts), Readable(part.ends));
  Buffer packed(size), joined(size);
  records::Join(views, Writable(joined));
  records::Pack(Readable(part.data), Writable(part.starts), Writable(part.ends), Writable(packed));
  if (choose.spoilt) return;
  REQUIRE(total == static_cast<int64_t>(size) && packed == joined);
  for (size_t i = 0; i < values.size(); ++i) {
    REQUIRE(values[i] == Buffer(packed.begin() + part.starts[i], packed.begin() + part.ends[i]));
  }
}

void CheckInterleaving(Chooser& choose) {
  const int64_t lanes = 1 + choose.Below(4), length = 1 + choose.Below(6), rows = lanes * length;
  std::vector<Stored> stored;
  stored.reserve(rows);
  std::vector<records::Block> blocks;
  std::vector<Buffer> values(rows);
  size_t size = 0;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    for (int64_t place = 0; place < length;) {
      Stored& block = stored.emplace_back(Stored{choose.Data(40), {}, {}});
      const int64_t first = place, stop = place + 1 + choose.Below(length - place);
      int64_t at = choose.Below(4);
      for (block.starts.push_back(choose.Mostly(at)); place < stop; ++place) {
        const int64_t start = std::exchange(at, at + choose.Below(6));
        values[place * lanes + lane].assign(block.data.begin() + start, block.data.begin() + at);
        block.starts.push_back(choose.Mostly(at));
        size += at - start;
      }
      blocks.push_back({Readable(block.data), Readable(block.starts), 100 * lane + first});
    }
  }
  Buffer buffer(size);
  Numbers starts(rows), ends(rows), indices(rows);
  records::Interleave(blocks, choose.Mostly(lanes),
                      {Writable(buffer), Writable(starts), Writable(ends), Writable(indices)});
  for (int64_t row = 0; row < rows && !choose.spoilt; ++row) {
    REQUIRE(values[row] == Buffer(buffer.begin() + starts[row], buffer.begin() + ends[row]));
    REQUIRE(indices[row] == 100 * (row % lanes) + row / lanes);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  const Chooser first(input);
  for (const auto check : {CheckTable, CheckPacking, CheckInterleaving}) {
    Chooser choose = first;
    try {
      check(choose);
    } catch (const std::out_of_range&) {
      REQUIRE(choose.spoilt);
    }
  }
  return 0;
}
