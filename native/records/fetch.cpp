#include "records/fetch.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "records/framing.h"
#include "records/mapped_reader.h"

namespace feedline::records {
namespace {

constexpr uint64_t kRunBytes = 128 << 10;  // what is read at once stays in the level 2 cache
constexpr uint64_t kGapBytes = 4 << 10;    // copying this much costs about one system call
constexpr size_t kLanes = 64;              // reads in flight on slow storage, however few the cores
constexpr int kTimed = 64;                 // reads at the start of a call
constexpr int64_t kQuickReads = 256;       // in a row, to be sure that the files are in memory
constexpr int kEnough = 3;                 // slow reads, to be sure that it was not chance

using Clock = std::chrono::steady_clock;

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

uint8_t Verdict(Bytes record, uint32_t row, std::optional<Parser>& parser, const Destination& to) {
  if (!to.framed) return kSound;
  if (!SoundRecord(record)) return kBadChecksum;
  const Bytes payload = record.subspan(kHeader, record.size() - kFraming);
  return parser ? parser->Parse(row, payload, to.starts[row]) : kSound;
}

// Where a record begins in the buffer, with its framing.
uint64_t Place(const Request::Item& item, const Destination& to) {
  return to.starts[item.row] - (to.framed ? kHeader : 0);
}

// Whether a read took so long that the thread is better off with others reading beside it.
bool Distant(Clock::duration taken, uint64_t size) {
  return taken > std::chrono::nanoseconds(300000 + size);
}

class Fetcher {
 public:
  Fetcher(const Request& request, const Destination& to, bool in_lane)
      : request_(request), to_(to), in_lane_(in_lane) {
    if (to.batch) parser_.emplace(*to.batch);
    if (!in_lane && request.mapping_limit && request.pace->quick_reads >= kQuickReads) {
      mapped_.emplace();
    }
  }

  // Fetches some items of one group, and returns the first that it left: `end`, unless
  // `may_stop` and the storage turned out to be slow.
  size_t Fetch(File* from, size_t begin, size_t end, bool may_stop) {
    size_t first = begin;
    if (from) {
      const OpenFile file(*from);
      int error = file.error();
      const bool may_map = error == 0 && mapped_ && MappedReader::Suits(Items(begin, end));
      const Mapping* const mapping = may_map ? file.Mapped(request_.mapping_limit) : nullptr;
      while (first < end && error == 0 && !(may_stop && distant_ >= kEnough)) {
        if (const size_t copied = mapping && mapped_ ? FetchMapped(*mapping, first, end) : 0) {
          first += copied;
          continue;
        }
        const Run run = NextRun(request_.items, first, end);
        error = FetchRun(file.extent(), first, run);
        first = run.end;
      }
      // Checked last, so that a change during the reads is caught too.
      if (error == 0) error = file.Check();
      if (error == 0) return first;
      error_ = error;
    }
    for (size_t i = begin; i < end; ++i) to_.status[request_.items[i].row] = kUnavailable;
    return end;
  }

  int error() const { return error_; }
  int distant() const { return distant_; }

  // Tells later calls whether the files seem to be in memory.
  void NotePace() const {
    if (slow_ > 0 || left_memory_) {
      request_.pace->quick_reads = 0;
    } else {
      request_.pace->quick_reads += std::min<int64_t>(reads_, kTimed);
    }
  }

 private:
  Span<const Request::Item> Items(size_t first, size_t end) const {
    return {request_.items.data() + first, end - first};
  }

  // Fetches the next few items, and returns how many. With none, the next needs a plain read.
  size_t FetchMapped(const Mapping& mapping, size_t first, size_t end) {
    const size_t count = mapped_->Copy(mapping, Items(first, end));
    const uint8_t* data = mapped_->data();
    for (size_t i = first; i < first + count; ++i) {
      // The next copy finds its items in the processor's cache.
      if (i + count < end) MappedReader::Prefetch(mapping, request_.items[i + count]);
      Take(request_.items[i], data, false);
      data += request_.items[i].size;
    }
    // Page faults come one after another, whereas plain reads can be announced or made in lanes.
    left_memory_ = mapped_->waited();
    if (left_memory_ || mapped_->failed()) mapped_.reset();
    return count;
  }

  void Take(const Request::Item& item, const uint8_t* data, bool at_home) {
    if (!at_home && to_.buffer.data()) std::memcpy(Home(item), data, item.size);
    to_.status[item.row] = Verdict({data, item.size}, item.row, parser_, to_);
  }

  int FetchRun(const Extent& file, size_t first, const Run& run) {
    const bool direct = LiesAsStored(first, run);
    uint8_t* const data = direct ? Home(request_.items[first]) : Scratch(run.size);
    if (const int error = TimedRead(file, run, data)) return error;
    for (size_t i = first; i < run.end; ++i) {
      const Request::Item& item = request_.items[i];
      Take(item, data + (item.offset - run.offset), direct);
    }
    return 0;
  }

  // Reads that wait show that the data is not in memory. Then the system is told of all the
  // rest, so that many reads are in flight however few threads there are.
  int TimedRead(const Extent& file, const Run& run, uint8_t* data) {
    if (!in_lane_ && ++reads_ > kTimed * (1 + 8 * std::min(slow_, kEnough))) {
      return file.Read(run.offset, {data, run.size});
    }
    const auto start = Clock::now();
    const int error = file.Read(run.offset, {data, run.size});
    const auto taken = Clock::now() - start;
    distant_ += Distant(taken, run.size);
    const auto patience = std::chrono::nanoseconds(30000 + run.size / 2);
    if (!in_lane_ && taken > patience && ++slow_ == kEnough) AdviseFrom(run.end);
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

  uint8_t* Home(const Request::Item& item) const { return to_.buffer.data() + Place(item, to_); }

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
  const bool in_lane_;
  std::optional<Parser> parser_;
  std::optional<MappedReader> mapped_;
  bool left_memory_ = false;
  std::unique_ptr<uint8_t[]> scratch_;
  uint64_t scratch_size_ = 0;
  int64_t reads_ = 0;
  int slow_ = 0, distant_ = 0, error_ = 0;
};

// Fetches the items from `first` on, each run on whichever of many threads is free. Advice to the
// kernel does not do here: many network and user-space file systems ignore it, or wait for it.
int FetchInLanes(const Request& request, const Destination& to, size_t first) {
  std::vector<std::pair<const Request::Group*, Run>> runs;
  for (const Request::Group& group : request.groups) {
    for (size_t at = std::max(first, group.begin); at < group.end; at = runs.back().second.end) {
      runs.emplace_back(&group, NextRun(request.items, at, group.end));
    }
  }
  std::atomic<size_t> next{0}, distant{0};
  const auto lane = [&] {
    Fetcher fetcher(request, to, true);
    for (size_t i; (i = next++) < runs.size();) {
      const size_t begin = i ? runs[i - 1].second.end : first;
      fetcher.Fetch(runs[i].first->file.get(), begin, runs[i].second.end, false);
    }
    distant += fetcher.distant();
    return fetcher.error();
  };
  std::vector<std::future<int>> others;
  others.reserve(kLanes);
  try {
    while (others.size() + 1 < std::min(kLanes, runs.size()) && next < runs.size()) {
      others.push_back(std::async(std::launch::async, lane));
    }
  } catch (const std::system_error&) {
    // The process may start no more threads, so those that it has share the work.
  }
  int error = lane();
  for (std::future<int>& other : others) error = std::max(error, other.get());
  request.pace->slow = 8 * distant > runs.size();
  return error;
}

}  // namespace

int Fetch(const Request& request, const Destination& to) {
  for (const Request::Item& item : request.items) {
    bool fits = item.row < to.status.size() && item.row < to.starts.size() &&
                (!to.batch || item.row < to.batch->rows);
    if (fits && to.buffer.data()) {
      const uint64_t home = Place(item, to);
      fits = home <= to.buffer.size() && item.size <= to.buffer.size() - home;
    }
    if (!fits) throw std::out_of_range("a record has no room in the output");
  }
  if (request.pace->slow) return FetchInLanes(request, to, 0);
  Fetcher fetcher(request, to, false);
  for (const Request::Group& group : request.groups) {
    const size_t left = fetcher.Fetch(group.file.get(), group.begin, group.end, true);
    if (left == group.end) continue;
    fetcher.NotePace();
    return std::max(fetcher.error(), FetchInLanes(request, to, left));
  }
  fetcher.NotePace();
  return fetcher.error();
}

void Check(Bytes buffer, Span<const int64_t> ends, size_t first, size_t stop,
           const Destination& to) {
  if (stop > std::min({ends.size(), to.starts.size(), to.status.size()}) ||
      (to.batch && stop > to.batch->rows)) {
    throw std::out_of_range("no such row");
  }
  std::optional<Parser> parser;
  if (to.batch) parser.emplace(*to.batch);
  for (size_t row = first; row < stop; ++row) {
    const uint64_t start = to.starts[row], end = ends[row];
    if (start < kHeader || start > end || end > buffer.size() ||
        buffer.size() - end < kFraming - kHeader) {
      throw std::out_of_range("a record lies outside its buffer");
    }
    to.status[row] =
        Verdict(buffer.subspan(start - kHeader, end - start + kFraming), row, parser, to);
  }
}

}  // namespace feedline::records
