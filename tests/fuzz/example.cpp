// Example and SequenceExample. Whatever parses must survive our encoder unchanged, and the
// columns of a batch must hold the values that a walk over the record finds.
#include "encode/example.h"

#include <cstring>
#include <map>

#include "fuzz/input.h"
#include "records/example.h"
#include "records/framing.h"
#include "records/survey.h"

using namespace feedline;
using namespace feedline::records;

namespace {

struct Values {
  Kind kind;
  std::vector<std::string> parts;  // each string, or one run of float32 or int64

  bool operator==(const Values& other) const { return kind == other.kind && parts == other.parts; }
};

// By whether it is a feature list, and key. Features that are malformed are left out.
using Record = std::map<std::pair<bool, std::string>, std::vector<Values>>;

Bytes AsBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

std::optional<Values> Decode(Bytes feature) {
  List list;
  if (!Measure(feature, list)) return std::nullopt;
  Values values{list.kind, {}};
  if (list.kind == kBytes) {
    REQUIRE(
        ForEachRun(list, [&](Bytes run) { return values.parts.emplace_back(Text(run)), true; }));
    REQUIRE(values.parts.size() == list.count);
  } else if (list.kind != kNoKind) {
    Column column;
    column.kind = list.kind;
    column.width = list.kind == kFloat ? 4 : 8;
    Buffer numbers(list.count * column.width);
    if (!StoreNumbers(column, list, list.count, numbers.data())) return std::nullopt;
    values.parts.emplace_back(numbers.begin(), numbers.end());
  }
  return values;
}

std::optional<Record> DecodeRecord(Bytes example) {
  Record record;
  const bool sound = ForEachEntry(example, [&](bool sequence, std::string_view key, Bytes value) {
    std::vector<Values> steps;
    const auto add = [&](Bytes feature) {
      if (const auto values = Decode(feature)) steps.push_back(*values);
      return true;
    };
    sequence ? ForEachItem(value, add) : add(value);
    record.erase({sequence, std::string(key)});
    if (sequence || !steps.empty()) record[{sequence, std::string(key)}] = steps;
    return true;
  });
  return sound ? std::optional(record) : std::nullopt;
}

Buffer Encode(const Record& record) {
  encode::Example example;
  for (const auto& [name, steps] : record) {
    std::vector<encode::Feature> features;
    for (const Values& values : steps) {
      std::vector<Bytes> parts;
      for (const std::string& part : values.parts) parts.push_back(AsBytes(part));
      features.emplace_back(static_cast<encode::Kind>(values.kind), parts);
    }
    if (name.first) {
      example.feature_lists.emplace_back(AsBytes(name.second), features);
    } else {
      example.features.emplace_back(AsBytes(name.second), features[0]);
    }
  }
  Buffer encoded(example.size());
  example.Write(Writable(encoded));
  return encoded;
}

// The columns that Python can ask for.
Column AnyColumn(const std::string& key, Input& input) {
  Column column;
  column.key = key;
  column.mode = static_cast<Mode>(input.Between(0, 4));
  const int64_t choice = input.Between(0, 255);
  column.kind = choice & 1 ? kInt64 : choice & 2 ? kFloat : kNoKind;
  column.width = column.kind == kFloat ? 4 << (choice >> 2 & 1) : 1 << (choice >> 2 & 3);
  column.count = choice >> 4 & 3;
  if (column.kind == kInt64 && column.width < 8) {
    column.lowest = -(int64_t{1} << (8 * column.width - 1));
    column.highest = ~column.lowest;
  }
  column.raw = column.text = choice & 64;
  column.description = choice & 128 ? "<" : "";
  return column;
}

void CheckNumbers(const Column& column, const Values& values, Bytes numbers) {
  REQUIRE(values.parts.size() == 1);
  const Bytes stored = AsBytes(values.parts[0]);
  if (values.kind == kBytes || column.width == (values.kind == kFloat ? 4u : 8u)) {
    REQUIRE(Text(numbers) == Text(stored));
    return;
  }
  const size_t count = numbers.size() / column.width;
  REQUIRE(stored.size() == count * (values.kind == kFloat ? 4 : 8));
  for (size_t i = 0; i < count; ++i) {
    if (values.kind == kFloat) {
      const double widened = Load<float>(&stored[4 * i]);
      REQUIRE(std::memcmp(&numbers[8 * i], &widened, 8) == 0);
    } else {
      const auto value = Load<int64_t>(&stored[8 * i]);
      REQUIRE(column.lowest <= value && value <= column.highest);
      REQUIRE(std::memcmp(&numbers[column.width * i], &value, column.width) == 0);
    }
  }
}

// The memory of one column, for one row.
struct Cell {
  uint8_t mark;
  Buffer numbers;
  int64_t start, end, count;
};

void CheckTaken(const Column& column, const Cell& cell, Bytes example, const Record& record) {
  REQUIRE(0 <= cell.start && cell.start <= cell.end && size_t(cell.end) <= example.size());
  const Bytes place = example.subspan(cell.start, cell.end - cell.start);
  const auto found = record.find({column.mode == Mode::kSteps, column.key});
  if (column.mode == Mode::kNumbers) {
    List list;
    Buffer numbers(cell.count * column.width);
    REQUIRE(Measure(place, list));
    if (!StoreNumbers(column, list, cell.count, numbers.data())) return;
    REQUIRE(found != record.end());
    return CheckNumbers(column, found->second[0], Readable(numbers));
  }
  REQUIRE(found != record.end());
  if (column.mode == Mode::kSteps) {
    REQUIRE(size_t(cell.count) >= found->second.size());
    return;
  }
  const Values& values = found->second[0];
  if (column.mode == Mode::kDense) return CheckNumbers(column, values, Readable(cell.numbers));
  REQUIRE(values.kind == kBytes && values.parts.size() == size_t(cell.count));
  REQUIRE(column.mode == Mode::kString ? values.parts[0] == Text(place) : Decode(place) == values);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  const std::optional<Record> record = DecodeRecord(input.bytes());
  const Buffer encoded = Encode(record.value_or(Record()));
  REQUIRE(!record || DecodeRecord(Readable(encoded)) == record);

  Survey survey;
  survey.Add(input.bytes());
  REQUIRE(survey.examples + survey.foreign == 1 && (record || survey.foreign));

  std::vector<Column> columns;
  for (int i = 0; i < 15; ++i) columns.push_back(AnyColumn(std::string(1, 'a' + i % 5), input));
  const Schema schema(columns, input.Flag());
  std::vector<Cell> cells(columns.size());
  Batch batch{&schema, 1, {}};
  for (size_t i = 0; i < cells.size(); ++i) {
    Cell& cell = cells[i];
    cell.numbers.resize(columns[i].count * columns[i].width);
    batch.outputs.push_back(
        {&cell.mark, cell.numbers.data(), {&cell.start, &cell.end, &cell.count}});
  }
  // One parser takes both, since it guesses each record's order of keys from the last.
  Parser parser(batch);
  REQUIRE(parser.Parse(0, Readable(encoded), 0) != kMalformed);
  REQUIRE((parser.Parse(0, input.bytes(), 0) != kMalformed) == record.has_value());
  for (size_t i = 0; record && i < cells.size(); ++i) {
    if (cells[i].mark == kTaken) CheckTaken(columns[i], cells[i], input.bytes(), *record);
  }
  parser.ParseFeature(0, input.bytes(), 0);
  return 0;
}
