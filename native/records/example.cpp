#include "records/example.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "records/framing.h"

namespace feedline::records {
namespace {

bool IsUtf8(Bytes text) {
  for (size_t at = 0; at < text.size();) {
    const uint8_t lead = text[at++];
    if (lead < 0x80) continue;
    const size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    if (lead < 0xc2 || lead > 0xf4 || more > text.size() - at) return false;
    uint32_t code = lead & (0x3f >> more);
    for (size_t i = 0; i < more; ++i, ++at) {
      if ((text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    constexpr uint32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
    if (code < kLeast[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

template <typename T>
void Put(uint8_t*& out, T value) {
  std::memcpy(out, &value, sizeof value);
  out += sizeof value;
}

template <typename T>
bool StoreIntegers(const Column& column, const List& list, uint8_t* start) {
  const int64_t lowest = column.lowest, highest = column.highest;
  return ForEachRun(list, [&](Bytes run) {
    uint8_t* out = start;  // a local, which the stores cannot alias
    for (const uint8_t* at = run.begin(); at != run.end();) {
      uint64_t bits;
      if (!ReadVarint(at, run.end(), bits)) return false;
      const auto value = static_cast<int64_t>(bits);
      if (value < lowest || value > highest) return false;
      Put(out, static_cast<T>(bits));
    }
    start = out;
    return true;
  });
}

bool StoreFloats(const Column& column, const List& list, uint8_t* out) {
  return ForEachRun(list, [&](Bytes run) {
    if (column.width == sizeof(float)) {
      out = std::copy(run.begin(), run.end(), out);
    } else {
      for (size_t at = 0; at < run.size(); at += 4) Put<double>(out, Load<float>(&run[at]));
    }
    return true;
  });
}

// How many numbers of the column's type a list has, or -1 if it is not theirs.
int64_t CountNumbers(const Column& column, const List& list, bool described) {
  // Described arrays are in byte strings, but for the two types that have lists of their own, and
  // for integers of any type that were put into an int64 list.
  const bool listed =
      column.kind == kFloat ? column.width == 4 : column.lowest == INT64_MIN || list.kind == kInt64;
  if (described ? column.kind != kNoKind && listed : !column.raw) {
    return list.kind == column.kind ? static_cast<int64_t>(list.count) : -1;
  }
  if (list.kind != kBytes || list.count != 1 || list.last.size() % column.width != 0) return -1;
  return list.last.size() / column.width;
}

bool Describes(Bytes description, const std::string& expected) {
  List list;
  return Measure(description, list) && list.kind == kBytes && list.count == 1 &&
         Text(list.last).substr(0, expected.size()) == expected;
}

}  // namespace

bool StoreNumbers(const Column& column, const List& list, uint64_t count, uint8_t* out) {
  if (list.kind == kBytes) {
    if (list.last.size() != count * column.width) return false;
    std::copy(list.last.begin(), list.last.end(), out);
    return true;
  }
  if (list.count != count || list.kind != column.kind) return false;
  if (list.kind == kFloat) return StoreFloats(column, list, out);
  switch (column.width) {
    case 1:
      return StoreIntegers<uint8_t>(column, list, out);
    case 2:
      return StoreIntegers<uint16_t>(column, list, out);
    case 4:
      return StoreIntegers<uint32_t>(column, list, out);
    default:
      return StoreIntegers<uint64_t>(column, list, out);
  }
}

Schema::Schema(std::vector<Column> columns, bool closed)
    : columns_(std::move(columns)), closed_(closed) {
  slots_.reserve(2 * columns_.size());  // the maps point into the slots, which must not move
  for (const Column& column : columns_) {
    value_slots_.push_back(Add(column.mode == Mode::kSteps, column.key));
    description_slots_.push_back(column.description.empty()
                                     ? kNone
                                     : Add(false, column.key + std::string(kDescriptionSuffix)));
  }
}

[[gnu::noinline]] size_t Schema::Lookup(bool sequence, std::string_view key) const {
  const auto found = lookup_[sequence].find(key);
  return found == lookup_[sequence].end() ? kNone : found->second;
}

size_t Schema::Add(bool sequence, std::string key) {
  if (const size_t slot = Lookup(sequence, key); slot != kNone) return slot;
  slots_.push_back({std::move(key), sequence});
  return lookup_[sequence][slots_.back().key] = slots_.size() - 1;
}

Parser::Parser(const Batch& batch)
    : batch_(batch), schema_(*batch.schema), found_(schema_.slots_.size()) {}

[[gnu::flatten]] Status Parser::Parse(size_t row, Bytes example, int64_t start) {
  std::fill(found_.begin(), found_.end(), Bytes());
  size_t position = 0;
  bool unknown = false;
  const bool sound = ForEachEntry(example, [&](bool sequence, std::string_view key, Bytes value) {
    if (position == order_.size()) order_.push_back(Schema::kNone);
    size_t& slot = order_[position++];
    if (slot == Schema::kNone || schema_.slots_[slot].key != key ||
        schema_.slots_[slot].sequence != sequence) {
      slot = schema_.Lookup(sequence, key);
    }
    if (slot == Schema::kNone) {
      unknown = true;
    } else {
      found_[slot] = value;
    }
    return true;
  });
  if (!sound) return kMalformed;
  for (size_t column = 0; column < schema_.columns_.size(); ++column) {
    const size_t sibling = schema_.description_slots_[column];
    Take(column, row, found_[schema_.value_slots_[column]],
         sibling == Schema::kNone ? Bytes() : found_[sibling], example, start);
  }
  return unknown && schema_.closed_ ? kUnknownKey : kSound;
}

void Parser::ParseFeature(size_t row, Bytes feature, int64_t start) {
  Take(0, row, feature, {}, feature, start);
}

void Parser::Take(size_t index, size_t row, Bytes value, Bytes description, Bytes whole,
                  int64_t start) {
  const Column& column = schema_.columns_[index];
  const Batch::Output& out = batch_.outputs[index];
  const auto note = [&](Bytes place, int64_t count) {
    out.places.starts[row] = start + (place.data() - whole.data());
    out.places.ends[row] = start + (place.end() - whole.data());
    out.places.counts[row] = count;
    return kTaken;
  };
  if (column.mode != Mode::kDense) note(whole.subspan(0, 0), 0);
  out.marks[row] = [&] {
    if (!value.data()) return kAbsent;
    if (column.mode == Mode::kSteps) {
      int64_t steps = 0;
      return ForEachItem(value, [&](Bytes) { return ++steps > 0; }) ? note(value, steps) : kOdd;
    }
    List list;
    if (!Measure(value, list)) return kOdd;
    if (list.kind == kNoKind) return kAbsent;
    const bool described = description.data() != nullptr;
    if (described && !Describes(description, column.description)) return kOdd;
    if (column.mode == Mode::kString || column.mode == Mode::kStrings) {
      if (list.kind != kBytes) return kOdd;
      if (column.mode == Mode::kStrings) return note(value, list.count);
      return list.count == 1 && (!column.text || IsUtf8(list.last)) ? note(list.last, 1) : kOdd;
    }
    const int64_t count = CountNumbers(column, list, described);
    if (column.mode == Mode::kNumbers) return count < 0 ? kOdd : note(value, count);
    if (static_cast<uint64_t>(count) != column.count) return kOdd;
    uint8_t* const numbers = out.numbers + row * column.count * column.width;
    return StoreNumbers(column, list, count, numbers) ? kTaken : kOdd;
  }();
}

}  // namespace feedline::records
