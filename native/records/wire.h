// The protobuf encoding of Example and SequenceExample. Every length is checked before use.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/span.h"

namespace feedline::records {

// The field numbers of Feature's three lists.
enum Kind : uint8_t { kNoKind, kBytes, kFloat, kInt64 };

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

inline std::string_view Text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline bool ReadVarint(const uint8_t*& at, const uint8_t* end, uint64_t& value) {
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
      Bytes key(entry.data(), 0), value(entry.data(), 0);
      const bool sound = ForEachField(entry, [&](uint64_t number, WireType type, Bytes field) {
        if (number > 2 || type != kDelimited) return true;
        // Two values in one entry would have to be merged; TensorFlow refuses them too.
        if (number == 2 && !value.empty()) return false;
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
  Bytes last;  // the last run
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
  return ForEachField(list.fields, [&](uint64_t number, WireType type, Bytes part) {
    return number != list.kind || type != kDelimited || ForEachRunIn(part, list.kind, visit);
  });
}

// As in protobuf, lists of one kind join up, and one of another kind replaces them.
inline std::optional<List> Measure(Bytes feature) {
  List list;
  const uint8_t* next = feature.data();
  const bool sound = ForEachField(feature, [&](uint64_t number, WireType type, Bytes part) {
    const Bytes rest(next, feature.end() - next);
    next = part.end();
    if (number > kInt64 || type != kDelimited) return true;
    if (number != list.kind) list = {static_cast<Kind>(number), rest, 0, {}};
    return ForEachRunIn(part, list.kind, [&](Bytes run) {
      list.last = run;
      if (list.kind == kInt64) {
        uint32_t ends = 0;
        for (const uint8_t byte : run) ends += byte < 0x80;
        list.count += ends;
        return run.empty() || run[run.size() - 1] < 0x80;
      }
      list.count += list.kind == kFloat ? run.size() / 4 : 1;
      return list.kind == kBytes || run.size() % 4 == 0;
    });
  });
  return sound ? std::optional(list) : std::nullopt;
}

}  // namespace feedline::records
