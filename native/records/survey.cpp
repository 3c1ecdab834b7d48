#include "records/survey.h"

#include <algorithm>
#include <utility>

#include "records/example.h"

namespace feedline::records {
namespace {

constexpr size_t kLongestDescription = 1024;

bool IsSibling(std::string_view key) {
  return key.size() >= kDescriptionSuffix.size() &&
         key.substr(key.size() - kDescriptionSuffix.size()) == kDescriptionSuffix;
}

// `feature` is known to parse.
void Count(Bytes feature, bool sibling, KeySummary& summary) {
  List list;
  Measure(feature, list);
  ++(list.count ? summary.filled : summary.empty)[list.kind];
  summary.fewest = std::min(summary.fewest, list.count);
  summary.most = std::max(summary.most, list.count);
  if (sibling && list.kind == kBytes && list.count == 1) {
    ++summary.descriptions[std::string(Text(list.last).substr(0, kLongestDescription))];
  }
}

}  // namespace

void Survey::Add(Bytes example) {
  std::map<std::pair<bool, std::string_view>, Bytes> entries;  // the last of a key wins
  const auto parses = [](Bytes feature) {
    List list;
    return Measure(feature, list);
  };
  const bool sound = ForEachEntry(example, [&](bool sequence, std::string_view key, Bytes value) {
    entries[{sequence, key}] = value;
    return sequence ? ForEachItem(value, parses) : parses(value);
  });
  const auto blank = [](uint64_t number, WireType type, Bytes map) {
    return number <= 2 && type == kDelimited && map.empty();
  };
  if (!sound || (entries.empty() && !ForEachField(example, blank))) {
    ++foreign;
    return;
  }
  ++examples;
  longest = std::max<uint64_t>(longest, example.size());
  for (const auto& [name, value] : entries) {
    auto& known = keys[name.first];
    auto found = known.find(name.second);
    if (found == known.end()) found = known.emplace(name.second, KeySummary()).first;
    KeySummary& summary = found->second;
    ++summary.records;
    if (name.first) {
      ForEachItem(value, [&](Bytes step) { return Count(step, false, summary), true; });
    } else {
      Count(value, IsSibling(name.second), summary);
    }
  }
}

}  // namespace feedline::records
