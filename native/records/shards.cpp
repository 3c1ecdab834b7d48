#include "records/shards.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <utility>

#include "records/framing.h"

namespace feedline::records {
namespace {

constexpr uint64_t kRunBytes = 128 << 10;  // what is read at once stays in the level 2 cache
constexpr uint64_t kGapBytes = 4 << 10;    // copying this much costs about one system call

// Neighbours in a file that one call reads.
struct Run {
  size_t end;  // the item after its last
  uint64_t offset, size;
};

Run NextRun(const std::vector<Request::Item>& items, size_t first, size_t end) {
  Run run{first + 1, items[first].offset, items[first].size};
  for (; run.end < end; ++run.end) {
    const uint64_t start = items[run.end].offset - run.offset;
    const uint64_t stop = start + items[run.end].size;
    if (start > run.size + kGapBytes || stop > kRunBytes) break;
    run.size = std::max(run.size, stop);
  }
  return run;
}

class Fetcher {
 public:
  Fetcher(const Request& request, const Destination& to) : request_(request), to_(to) {
    if (to.batch) parser_.emplace(*to.batch);
  }

  int FetchAll() {
    for (const Request::Group& group : request_.groups) {
      if (group.file && FetchGroup(group)) continue;
      for (size_t i = group.begin; i < group.end; ++i) {
        to_.status[request_.items[i].row] = kUnavailable;
      }
    }
    return error_;
  }

 private:
  bool FetchGroup(const Request::Group& group) {
    const OpenFile file(*group.file);
    int error = file.error();
    for (size_t first = group.begin; first < group.end && error == 0;) {
      const Run run = NextRun(request_.items, first, group.end);
      error = FetchRun(file.extent(), first, run);
      first = run.end;
    }
    if (error != 0) error_ = error;
    // Checked last, so that a change during the reads is caught too.
    return error == 0 && file.Unchanged();
  }

  int FetchRun(const Extent& file, size_t first, const Run& run) {
    const bool direct = LiesAsStored(first, run);
    uint8_t* const data = direct ? Home(request_.items[first]) : Scratch(run.size);
    if (const int error = TimedRead(file, run, data)) return error;
    for (size_t i = first; i < run.end; ++i) {
      const Request::Item& item = request_.items[i];
      const Bytes record(data + (item.offset - run.offset), item.size);
      if (!direct && to_.buffer.data()) std::memcpy(Home(item), record.data(), record.size());
      const Bytes payload = record.subspan(kHeader, item.size - kFraming);
      to_.status[item.row] = !SoundRecord(record) ? kBadChecksum
                             : parser_ ? parser_->Parse(item.row, payload, to_.starts[item.row])
                                       : kSound;
    }
    return 0;
  }

  // Reads that wait show that the data is not in memory. Then the system is told of all the
  // rest, so that many reads are in flight however few threads there are.
  int TimedRead(const Extent& file, const Run& run, uint8_t* data) {
    using Clock = std::chrono::steady_clock;
    constexpr int kTimed = 64, kEnough = 3;
    if (slow_ == kEnough || ++reads_ > kTimed * (1 + 8 * slow_)) {
      return file.Read(run.offset, {data, run.size});
    }
    const auto start = Clock::now();
    const int error = file.Read(run.offset, {data, run.size});
    const auto patience = std::chrono::nanoseconds(30000 + run.size / 2);
    if (Clock::now() - start > patience && ++slow_ == kEnough) AdviseFrom(run.end);
    return error;
  }

  void AdviseFrom(size_t next) const {
    for (const Request::Group& group : request_.groups) {
      if (group.end <= next || !group.file) continue;
      const OpenFile file(*group.file);
      for (size_t first = std::max(next, group.begin); first < group.end && !file.error();) {
        const Run run = NextRun(request_.items, first, group.end);
        file.extent().Advise(run.offset, run.size);
        first = run.end;
      }
    }
  }

  uint8_t* Home(const Request::Item& item) const {
    return to_.buffer.data() + (to_.starts[item.row] - kHeader);
  }

  // Whether the run has no gaps, and the buffer wants its records side by side as they are.
  bool LiesAsStored(size_t first, const Run& run) const {
    if (!to_.buffer.data()) return false;
    for (size_t i = first + 1; i < run.end; ++i) {
      const Request::Item &before = request_.items[i - 1], &item = request_.items[i];
      if (item.offset != before.offset + before.size) return false;
      if (Home(item) != Home(before) + before.size) return false;
    }
    return true;
  }

  uint8_t* Scratch(uint64_t size) {
    if (size > scratch_size_) {
      scratch_.reset();
      scratch_size_ = size + size / 4;
      scratch_.reset(new uint8_t[scratch_size_]);
    }
    return scratch_.get();
  }

  const Request& request_;
  const Destination& to_;
  std::optional<Parser> parser_;
  std::unique_ptr<uint8_t[]> scratch_;
  uint64_t scratch_size_ = 0;
  int64_t reads_ = 0;
  int slow_ = 0, error_ = 0;
};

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

Shards::Shards(std::vector<int64_t> bounds) : bounds_(std::move(bounds)) {
  if (bounds_.size() < 2 || bounds_[0] != 0 || !std::is_sorted(bounds_.begin(), bounds_.end())) {
    throw std::invalid_argument("bounds must rise from 0");
  }
  indexes_.resize(bounds_.size() - 1);
  files_.resize(bounds_.size() - 1);
}

void Shards::SetIndex(size_t shard, ShardIndex index) {
  ShardIndex& place = indexes_.at(shard);
  const size_t count = bounds_[shard + 1] - bounds_[shard];
  bool sound = index.starts.size() == count && index.sizes.size() == count;
  for (size_t i = 0; sound && i < count; ++i) {
    sound = index.sizes[i] <= kLargestRecord && index.starts[i] > (i ? index.starts[i - 1] : -1);
  }
  if (!sound) throw std::invalid_argument("the index does not suit its shard");
  place = std::move(index);
}

void Shards::SetFile(size_t shard, std::shared_ptr<File> file) {
  files_.at(shard) = std::move(file);
}

size_t Shards::Find(int64_t index, size_t hint) const {
  if (index < 0 || index >= bounds_.back()) throw std::out_of_range("no record has this index");
  if (index < bounds_[hint] || index >= bounds_[hint + 1]) {
    hint = 0;
    for (size_t left = indexes_.size(); left > 1; left -= left / 2) {
      hint += bounds_[hint + left / 2] <= index ? left / 2 : 0;
    }
  }
  if (indexes_[hint].sizes.empty()) throw std::logic_error("the shard has no index yet");
  return hint;
}

int64_t Shards::Offset(int64_t index) const {
  const size_t shard = Find(index, 0);
  return indexes_[shard].starts[index - bounds_[shard]];
}

int64_t Shards::LayOut(Span<const int64_t> indices, Span<int64_t> starts,
                       Span<int64_t> ends) const {
  if (starts.size() != indices.size() || ends.size() != indices.size()) {
    throw std::invalid_argument("lengths differ");
  }
  int64_t total = 0;
  size_t shard = 0;
  for (size_t row = 0; row < indices.size(); ++row) {
    shard = Find(indices[row], shard);
    const int64_t size = indexes_[shard].sizes[indices[row] - bounds_[shard]];
    starts[row] = total + kHeader;
    ends[row] = starts[row] + size;
    total += size + kFraming;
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
  Request request;
  request.items.reserve(wanted.size());
  size_t shard = 0;
  for (const auto& [index, row] : wanted) {
    const size_t before = std::exchange(shard, Find(index, shard)), next = request.items.size();
    if (next == 0 || shard != before)
      request.groups.push_back({file ? file : files_[shard], next, 0});
    const size_t at = index - bounds_[shard];
    request.items.push_back({static_cast<uint64_t>(indexes_[shard].starts[at]),
                             static_cast<uint32_t>(indexes_[shard].sizes[at] + kFraming), row});
    request.groups.back().end = next + 1;
  }
  return request;
}

int Fetch(const Request& request, const Destination& to) {
  for (const Request::Item& item : request.items) {
    bool fits = item.row < to.status.size() && item.row < to.starts.size() &&
                (!to.batch || item.row < to.batch->rows);
    if (fits && to.buffer.data()) {
      const uint64_t home = to.starts[item.row] - kHeader;
      fits = home <= to.buffer.size() && item.size <= to.buffer.size() - home;
    }
    if (!fits) throw std::out_of_range("a record has no room in the output");
  }
  return Fetcher(request, to).FetchAll();
}

}  // namespace feedline::records
