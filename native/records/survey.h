// What keys a sample of records has, and what they hold.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "records/wire.h"

namespace feedline::records {

// Counts are of Features: one for a record, or one for each step of a FeatureList.
struct KeySummary {
  uint64_t records = 0;                          // that have the key
  std::array<uint64_t, 4> filled{};              // lists with values, by kind
  std::array<uint64_t, 4> empty{};               // lists without, by kind
  uint64_t fewest = UINT64_MAX, most = 0;        // values in a list
  std::map<std::string, uint64_t> descriptions;  // for the sibling of an array: its texts
};

struct Survey {
  void Add(Bytes example);

  uint64_t examples = 0;  // records that parse
  uint64_t longest = 0;   // of those, in bytes
  uint64_t foreign = 0;   // records that do not, or that have bytes and yet no keys
  std::array<std::map<std::string, KeySummary, std::less<>>, 2> keys;  // features, feature lists
};

}  // namespace feedline::records
