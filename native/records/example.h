// From Example records to columns.
//
// This is the narrow, fast path. A value that is not exactly what its column expects is only
// marked, and the caller decides what it means.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "records/wire.h"

namespace feedline::records {

// What became of a record.
enum Status : uint8_t { kSound, kUnavailable, kBadChecksum, kMalformed, kUnknownKey };

// What became of one of its values.
enum Mark : uint8_t { kTaken, kAbsent, kOdd };

enum class Mode {
  kDense,    // `count` numbers, written to the output at once
  kNumbers,  // any count of numbers: the Feature's place is noted, to be stored later
  kString,   // one byte string: its place is noted
  kStrings,  // any count of byte strings: the Feature's place is noted
  kSteps,    // a FeatureList: its place and count of steps are noted
};

constexpr std::string_view kDescriptionSuffix = "/.array";

struct Column {
  std::string key;
  Mode mode = Mode::kDense;
  Kind kind = kNoKind;  // the list that numbers may come from
  uint64_t count = 0;
  uint64_t width = 1;  // bytes in a number of the output: 4 or 8 from floats, 1 to 8 from integers
  int64_t lowest = INT64_MIN, highest = INT64_MAX;  // the integers that it can hold
  bool raw = false;         // numbers are in a byte string unless a description says otherwise
  bool text = false;        // kString: must be UTF-8
  std::string description;  // how a description, if stored, must begin; empty to ignore it
};

// Writes the `count` numbers of `list`. False if they are not that many, or do not fit.
bool StoreNumbers(const Column& column, const List& list, uint64_t count, uint8_t* out);

class Schema {
 public:
  // With `closed`, a key of no column makes its record kUnknownKey.
  Schema(std::vector<Column> columns, bool closed);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  const std::vector<Column>& columns() const { return columns_; }

 private:
  friend class Parser;
  static constexpr size_t kNone = SIZE_MAX;

  struct Slot {
    std::string key;
    bool sequence;
  };

  size_t Lookup(bool sequence, std::string_view key) const;
  size_t Add(bool sequence, std::string key);

  std::vector<Column> columns_;
  bool closed_;
  std::vector<Slot> slots_;
  std::unordered_map<std::string_view, size_t> lookup_[2];
  std::vector<size_t> value_slots_, description_slots_;  // for each column
};

// Where a value lies in the buffer of records, and how many parts it has.
struct Places {
  int64_t *starts = nullptr, *ends = nullptr, *counts = nullptr;
};

// Memory that the caller owns, with room for `rows` values of each column.
struct Batch {
  struct Output {
    uint8_t* marks;
    uint8_t* numbers;  // kDense
    Places places;     // the other modes
  };

  const Schema* schema;
  size_t rows;
  std::vector<Output> outputs;
};

// One thread's work on a batch. `start` is where the bytes lie in the buffer of records.
class Parser {
 public:
  explicit Parser(const Batch& batch);

  Status Parse(size_t row, Bytes example, int64_t start);
  // Takes a bare Feature, such as one step of a FeatureList, for the first column.
  void ParseFeature(size_t row, Bytes feature, int64_t start);

 private:
  void Take(size_t column, size_t row, Bytes value, Bytes description, Bytes whole, int64_t start);

  const Batch& batch_;
  const Schema& schema_;
  std::vector<Bytes> found_;   // for each slot; with no data if absent
  std::vector<size_t> order_;  // the slots in the order of the last record, to guess the next
};

}  // namespace feedline::records
