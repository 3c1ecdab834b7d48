// From the indices of records to their places in many files.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "records/fetch.h"

namespace feedline::records {

struct ShardIndex {
  std::vector<int64_t> starts;  // of the headers
  std::vector<uint32_t> sizes;  // of the payloads
};

// Safe to share between threads and across a fork.
class Shards {
 public:
  // Shard i has the records from bounds[i] up to bounds[i + 1].
  explicit Shards(std::vector<int64_t> bounds, uint64_t mapping_limit = 0);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;

  void SetIndex(size_t shard, ShardIndex index);
  void SetFile(size_t shard, std::shared_ptr<File> file);
  bool slow() const { return pace_->slow; }
  int64_t Offset(int64_t index) const;
  // Gives each payload a place in a buffer, and returns the buffer's size.
  int64_t LayOut(Span<const int64_t> indices, Span<int64_t> starts, Span<int64_t> ends) const;
  // Wants indices[row] for each of `rows`; from `file` if there is one, else from the shards' own.
  Request Plan(Span<const int64_t> indices, Span<const int64_t> rows,
               const std::shared_ptr<File>& file) const;
  // Like Plan, for any ranges of bytes. Each is three numbers: its shard, offset and size.
  Request PlanRanges(Span<const int64_t> ranges, Span<const int64_t> rows,
                     const std::shared_ptr<File>& file) const;

 private:
  // The shard that has `index`. Throws if none has.
  size_t Find(int64_t index) const;
  // Throws unless the shard has been indexed.
  const ShardIndex& IndexOf(size_t shard) const;
  std::shared_ptr<File> FileOf(size_t shard) const;

  const std::vector<int64_t> bounds_;
  const uint64_t mapping_limit_;
  const std::shared_ptr<Pace> pace_ = std::make_shared<Pace>();
  std::vector<std::atomic<const ShardIndex*>> indexes_;
  // These need the lock. An index that was replaced stays, since a thread may still be reading it.
  std::vector<std::unique_ptr<const ShardIndex>> owned_indexes_;
  std::vector<std::shared_ptr<File>> files_;
};

}  // namespace feedline::records
