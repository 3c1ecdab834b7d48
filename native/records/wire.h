// The protobuf encoding of Example and SequenceExample. Every length is checked before use.
#pragma once

#include <cstdint>
#include <string_view>

#include "common/span.h"

namespace feedline::records {

// The field numbers of Feature's three lists.
enum Kind : uint8_t { kNoKind, kBytes, kFloat, kInt64 };

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

inline std::string_view Text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[gnu::always_inline]] inline bool ReadVarint(const uint8_t*& at, const uint8_t* end,
                                              uint64_t& value) {
  if (at != end && *at < 0x80) {
    value = *at++;
    return true;
  }
  value = 0;
  for (int shift = 0; shift < 70 && at != end; shift += 7) {
    value |= uint64_t{*at & 0x7fu} << shift;
    if (*at++ < 0x80) return true;
  }
  return false;
}

// Takes a delimited field `number` from the front of [at, end), if that is what is there. Writers
// almost always use one layout, which this reads in far fewer steps than ForEachField.
[[gnu::always_inline]] inline bool TakeField(const uint8_t*& at, const uint8_t* end, int number,
                                             Bytes& field) {
  uint64_t size;
  if (at == end || *at++ != (number << 3 | kDelimited) || !ReadVarint(at, end, size)) return false;
  if (size > static_cast<uint64_t>(end - at)) return false;
  field = {at, size};
  at += size;
  return true;
}

// Calls `visit(number, type, encoded value)` for each field. Like every ForEach here, it returns
// false if the message is malformed or `visit` does.
template <typename Visit>
inline bool ForEachField(Bytes message, Visit&& visit) {
  for (const uint8_t *at = message.begin(), *end = message.end(); at != end;) {
    uint64_t tag, size;
    if (!ReadVarint(at, end, tag) || tag < 8 || tag > UINT32_MAX) return false;
    const auto type = static_cast<WireType>(tag & 7);
    if (type == kDelimited) {
      if (!ReadVarint(at, end, size)) return false;
    } else if (type == kVarint) {
      const uint8_t* after = at;
      if (!ReadVarint(after, end, size)) return false;
      size = after - at;
    } else if (type == kFixed32 || type == kFixed64) {
      size = type == kFixed32 ? 4 : 8;
    } else {
      return false;
    }
    if (size > static_cast<uint64_t>(end - at)) return false;
    if (!visit(tag >> 3, type, Bytes(at, size))) return false;
    at += size;
  }
  return true;
}

// Calls `visit(bytes)` for each delimited field 1: the entries of a map, or a FeatureList's steps.
template <typename Visit>
inline bool ForEachItem(Bytes message, Visit&& visit) {
  return ForEachField(message, [&](uint64_t number, WireType type, Bytes value) {
    return number != 1 || type != kDelimited || visit(value);
  });
}

// Calls `visit(sequence, key, value)`. The value is a FeatureList if `sequence`, else a Feature.
template <typename Visit>
inline bool ForEachEntry(Bytes example, Visit&& visit) {
  return ForEachField(example, [&](uint64_t part, WireType part_type, Bytes map) {
    if (part > 2 || part_type != kDelimited) return true;
    return ForEachItem(map, [&](Bytes entry) {
      Bytes key, value;
      const uint8_t* at = entry.begin();
      if (TakeField(at, entry.end(), 1, key) && TakeField(at, entry.end(), 2, value) &&
          at == entry.end()) {
        return visit(part == 2, Text(key), value);
      }
      key = value = entry.subspan(0, 0);
      const bool sound = ForEachField(entry, [&](uint64_t number, WireType type, Bytes field) {
        // Protobuf's own parsers disagree on other fields here, and would merge two values.
        if (number > 2 || type != kDelimited || (number == 2 && !value.empty())) return false;
        (number == 1 ? key : value) = field;
        return true;
      });
      return sound && visit(part == 2, Text(key), value);
    });
  });
}

// The values of a Feature.
struct List {
  Kind kind = kNoKind;
  Bytes fields;  // the end of the Feature, from where no list of another kind follows
  uint64_t count = 0;
  Bytes last;           // the last run
  bool single = false;  // known to be the only one
};

// Calls `visit(run)` for each byte string, or each run of encoded numbers, packed or not.
template <typename Visit>
inline bool ForEachRunIn(Bytes list, Kind kind, Visit&& visit) {
  const WireType single = kind == kFloat ? kFixed32 : kind == kInt64 ? kVarint : kDelimited;
  return ForEachField(list, [&](uint64_t number, WireType type, Bytes run) {
    return number != 1 || (type != kDelimited && type != single) || visit(run);
  });
}

template <typename Visit>
inline bool ForEachRun(const List& list, Visit&& visit) {
  if (list.single) return visit(list.last);
  return ForEachField(list.fields, [&](uint64_t number, WireType type, Bytes part) {
    return number != list.kind || type != kDelimited || ForEachRunIn(part, list.kind, visit);
  });
}

// As in protobuf, lists of one kind join up, and one of another kind replaces them.
// Returns false if the Feature is malformed.
bool Measure(Bytes feature, List& list);

}  // namespace feedline::records
