#include "tar/examples.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::tar {

Table::Table(std::vector<int64_t> bounds) : bounds_(std::move(bounds)) {
  if (bounds_.empty() || bounds_[0] != 0 || !std::is_sorted(bounds_.begin(), bounds_.end())) {
    throw std::invalid_argument("bounds must rise from 0");
  }
  shards_.resize(bounds_.size() - 1);
}

void Table::Set(size_t shard, Span<const Member> members, Span<const uint32_t> ends,
                std::vector<std::string> suffixes) {
  if (!ends.empty() && *std::max_element(ends.begin(), ends.end()) > members.size()) {
    throw std::invalid_argument("the examples do not suit the members");
  }
  shards_.at(shard) = {members, ends, std::move(suffixes)};
}

Span<const Member> Table::Of(size_t shard, size_t example) const {
  const Shard& own = shards_.at(shard);
  if (example >= own.ends.size()) throw std::out_of_range("the shard has no such example");
  // An example that damage has taken since it was counted ends at 0.
  const uint32_t end = own.ends[example], start = example ? own.ends[example - 1] : 0;
  return start < end ? own.members.subspan(start, end - start) : Span<const Member>();
}

const std::string& Table::Suffix(size_t shard, const Member& member) const {
  return shards_.at(shard).suffixes.at(member.suffix);
}

Selection Table::Select(Span<const int64_t> indices, const std::vector<std::string>& wanted) const {
  Selection out;
  for (size_t row = 0; row < indices.size(); ++row) {
    const int64_t index = indices[row];
    const int64_t shard =
        std::upper_bound(bounds_.begin(), bounds_.end(), index) - bounds_.begin() - 1;
    const Span<const Member> members = Of(shard, index - bounds_.at(shard));
    const auto add = [&](uint64_t start, uint64_t blocks) {
      const uint64_t size = blocks * kBlock;
      if (static_cast<int64_t>(size) > out.largest) out.largest = size, out.largest_row = row;
      for (uint64_t at = 0; at < size; at += kLargestRange) {
        const int64_t piece = std::min(size - at, kLargestRange);
        out.ranges.push_back({shard, static_cast<int64_t>(start * kBlock + at), piece});
        out.places.push_back(out.places.back() + piece);
      }
    };
    const size_t before = out.ranges.size();
    for (const Member& one : members) {
      const auto found = std::find(wanted.begin(), wanted.end(), Suffix(shard, one));
      if (found != wanted.end()) add(one.start, one.blocks);
    }
    if (out.ranges.size() == before && !members.empty()) add(members[0].start, members[0].headers);
    out.firsts.push_back(out.ranges.size());
    out.bounds.push_back(out.places.back());
  }
  return out;
}

bool Find(Bytes buffer, uint64_t start, uint64_t end, const std::vector<std::string>& suffixes,
          Span<int64_t> places, std::string& key) {
  if (start > end || end > buffer.size() || places.size() != 2 * suffixes.size()) {
    throw std::out_of_range("an example lies outside its buffer");
  }
  std::fill(places.begin(), places.end(), kAbsent);
  key.clear();
  const Extent memory{-1, 0, end, buffer.data()};
  Window window(memory);
  Entry entry;
  for (uint64_t at = start; at < end; at = entry.end()) {
    if (ReadEntry(window, at, entry) != Stop::kNone) return false;
    if (entry.kind != kValue) continue;
    if (key.empty()) key = entry.key();
    if (key != entry.key()) return false;
    const auto found = std::find(suffixes.begin(), suffixes.end(), entry.suffix());
    if (found == suffixes.end()) continue;
    if (entry.end() > end) return false;
    int64_t* const place = &places[2 * (found - suffixes.begin())];
    place[0] = place[0] == kAbsent ? static_cast<int64_t>(entry.data) : kTwice;
    place[1] = entry.data + entry.size;
  }
  return true;
}

bool ReadDigits(Bytes buffer, Span<const int64_t> starts, Span<const int64_t> ends,
                Span<int64_t> out) {
  constexpr uint64_t kMostDigits = 18;  // These always fit an int64.
  if (starts.size() != out.size() || ends.size() != out.size())
    throw std::invalid_argument("lengths differ");
  for (size_t row = 0; row < out.size(); ++row) {
    const uint64_t start = starts[row], end = ends[row];
    if (start >= end || end > buffer.size() || end - start > kMostDigits) return false;
    out[row] = 0;
    for (const uint8_t digit : buffer.subspan(start, end - start)) {
      if (digit < '0' || digit > '9') return false;
      out[row] = 10 * out[row] + (digit - '0');
    }
  }
  return true;
}

}  // namespace feedline::tar
