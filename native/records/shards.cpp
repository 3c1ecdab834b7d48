#include "records/shards.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "records/framing.h"

namespace feedline::records {
namespace {

// One lock serves all tables, so that a fork can wait for it. It is held for a few instructions.
std::mutex tables_lock;
[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { tables_lock.lock(); }, [] { tables_lock.unlock(); }, [] { tables_lock.unlock(); });

using Wanted = std::pair<int64_t, uint32_t>;  // index and row

// A radix sort: comparing shuffled indices mispredicts at every other step.
void SortByIndex(std::vector<Wanted>& wanted, int64_t limit) {
  if (std::is_sorted(wanted.begin(), wanted.end())) return;
  std::vector<Wanted> other(wanted.size());
  for (int shift = 0; shift < 64 && (limit >> shift) != 0; shift += 8) {
    size_t places[257] = {};
    for (const Wanted& one : wanted) ++places[((one.first >> shift) & 255) + 1];
    for (int digit = 0; digit < 256; ++digit) places[digit + 1] += places[digit];
    for (const Wanted& one : wanted) other[places[(one.first >> shift) & 255]++] = one;
    wanted.swap(other);
  }
}

}  // namespace

Shards::Shards(std::vector<int64_t> bounds, uint64_t mapping_limit)
    : bounds_(std::move(bounds)), mapping_limit_(mapping_limit) {
  if (bounds_.size() < 2 || bounds_[0] != 0 || !std::is_sorted(bounds_.begin(), bounds_.end())) {
    throw std::invalid_argument("bounds must rise from 0");
  }
  indexes_ = std::vector<std::atomic<const ShardIndex*>>(bounds_.size() - 1);
  files_.resize(bounds_.size() - 1);
}

void Shards::SetIndex(size_t shard, ShardIndex index) {
  std::atomic<const ShardIndex*>& place = indexes_.at(shard);
  const size_t count = bounds_[shard + 1] - bounds_[shard];
  bool sound = index.starts.size() == count && index.sizes.size() == count;
  for (size_t i = 0; sound && i < count; ++i) {
    sound = index.sizes[i] <= kLargestRecord && index.starts[i] > (i ? index.starts[i - 1] : -1);
  }
  if (!sound) throw std::invalid_argument("the index does not suit its shard");
  const ShardIndex* const known = place;
  if (known && known->starts == index.starts && known->sizes == index.sizes) return;
  auto owned = std::make_unique<const ShardIndex>(std::move(index));
  const std::lock_guard lock(tables_lock);
  place = owned_indexes_.emplace_back(std::move(owned)).get();
}

void Shards::SetFile(size_t shard, std::shared_ptr<File> file) {
  const std::lock_guard lock(tables_lock);
  files_.at(shard).swap(file);  // The earlier one is closed after the lock is released.
  // Each damaged record has its file replaced, and to map it anew each time would be slow.
  if (file) pace_->quick_reads = 0;
}

std::shared_ptr<File> Shards::FileOf(size_t shard) const {
  const std::lock_guard lock(tables_lock);
  return files_.at(shard);
}

inline size_t Shards::Find(int64_t index) const {
  if (index < 0 || index >= bounds_.back()) throw std::out_of_range("no record has this index");
  size_t shard = 0;
  for (size_t left = indexes_.size(); left > 1; left -= left / 2) {
    // A mask, since a branch on shuffled indices is mispredicted half of the time.
    shard += left / 2 & -static_cast<size_t>(bounds_[shard + left / 2] <= index);
  }
  return shard;
}

inline const ShardIndex& Shards::IndexOf(size_t shard) const {
  const ShardIndex* const index = indexes_[shard].load(std::memory_order_acquire);
  if (!index) throw std::logic_error("the shard has no index yet");
  return *index;
}

int64_t Shards::Offset(int64_t index) const {
  const size_t shard = Find(index);
  return IndexOf(shard).starts[index - bounds_[shard]];
}

int64_t Shards::LayOut(Span<const int64_t> indices, Span<int64_t> starts,
                       Span<int64_t> ends) const {
  if (starts.size() != indices.size() || ends.size() != indices.size()) {
    throw std::invalid_argument("lengths differ");
  }
  // The sizes are far apart in memory. Fetched in a loop of their own, many are under way at once.
  constexpr size_t kAtOnce = 256;
  const uint32_t* sizes[kAtOnce];
  int64_t total = 0;
  for (size_t first = 0; first < indices.size(); first += kAtOnce) {
    const size_t count = std::min(kAtOnce, indices.size() - first);
    for (size_t i = 0; i < count; ++i) {
      const int64_t index = indices[first + i];
      const size_t shard = Find(index);
      __builtin_prefetch(sizes[i] = &IndexOf(shard).sizes[index - bounds_[shard]]);
    }
    for (size_t i = 0; i < count; ++i) {
      starts[first + i] = total + kHeader;
      ends[first + i] = total + kHeader + *sizes[i];
      total += *sizes[i] + kFraming;
    }
  }
  return total;
}

Request Shards::Plan(Span<const int64_t> indices, Span<const int64_t> rows,
                     const std::shared_ptr<File>& file) const {
  if (indices.size() > UINT32_MAX) throw std::length_error("too many records for one read");
  std::vector<Wanted> wanted;
  wanted.reserve(rows.size());
  for (const int64_t row : rows) {
    if (static_cast<uint64_t>(row) >= indices.size()) throw std::out_of_range("no such row");
    wanted.emplace_back(indices[row], static_cast<uint32_t>(row));
  }
  SortByIndex(wanted, bounds_.back());
  Request request{{}, {}, pace_, mapping_limit_};
  request.items.resize(wanted.size());
  for (size_t next = 0; next < wanted.size();) {
    const size_t shard = Find(wanted[next].first), begin = next;
    const ShardIndex& own = IndexOf(shard);
    const uint64_t first = bounds_[shard];
    for (uint64_t at; next < wanted.size() && (at = wanted[next].first - first) < own.sizes.size();
         ++next) {
      request.items[next] = {static_cast<uint64_t>(own.starts[at]),
                             static_cast<uint32_t>(own.sizes[at] + kFraming), wanted[next].second};
    }
    request.groups.push_back({file ? file : FileOf(shard), begin, next});
  }
  return request;
}

Request Shards::PlanRanges(Span<const int64_t> ranges, Span<const int64_t> rows,
                           const std::shared_ptr<File>& file) const {
  if (ranges.size() / 3 > UINT32_MAX) throw std::length_error("too many ranges for one read");
  std::vector<std::array<int64_t, 3>> wanted;  // shard, offset and row
  wanted.reserve(rows.size());
  for (const int64_t row : rows) {
    if (static_cast<uint64_t>(row) >= ranges.size() / 3) throw std::out_of_range("no such row");
    if (ranges[3 * row + 1] < 0 || static_cast<uint64_t>(ranges[3 * row + 2]) > kLargestRecord) {
      throw std::out_of_range("a range is too large");
    }
    wanted.push_back({ranges[3 * row], ranges[3 * row + 1], row});
  }
  std::sort(wanted.begin(), wanted.end());
  Request request{{}, {}, pace_, mapping_limit_};
  for (const auto& [shard, offset, row] : wanted) {
    const size_t next = request.items.size();
    if (next == 0 || shard != wanted[next - 1][0])
      request.groups.push_back({file ? file : FileOf(shard), next, 0});
    request.items.push_back({static_cast<uint64_t>(offset),
                             static_cast<uint32_t>(ranges[3 * row + 2]),
                             static_cast<uint32_t>(row)});
    request.groups.back().end = next + 1;
  }
  return request;
}

}  // namespace feedline::records
