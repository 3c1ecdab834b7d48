// From examples to their members in the shards, and from members in memory to their values.
#pragma once

#include "tar/scanner.h"

namespace feedline::tar {

struct Range {
  int64_t shard, offset, size;
};

// The bytes that some examples need, laid end to end in a buffer.
struct Selection {
  std::vector<Range> ranges;       // in the order of their examples; none is over kLargestRange
  std::vector<int64_t> places{0};  // of each range in the buffer, and of the end
  std::vector<int64_t> firsts{0};  // each example's first range, and the end
  std::vector<int64_t> bounds{0};  // each example's place in the buffer, and the end
  int64_t largest = 0, largest_row = 0;  // the size of the largest member, and whose it is
};

constexpr uint64_t kLargestRange = uint64_t{1} << 30;

// The members of every example. It has no lock: the caller makes one call at a time.
class Table {
 public:
  // Shard i has the examples from bounds[i] up to bounds[i + 1].
  explicit Table(std::vector<int64_t> bounds);

  // The members are in the order of their examples, and `ends` says where each example's end.
  // Neither is copied, so both must outlive the table.
  void Set(size_t shard, Span<const Member> members, Span<const uint32_t> ends,
           std::vector<std::string> suffixes);
  Span<const Member> Of(size_t shard, size_t example) const;
  const std::string& Suffix(size_t shard, const Member& member) const;
  // The members whose suffixes are `wanted`. Of an example with none, it gives one's headers.
  Selection Select(Span<const int64_t> indices, const std::vector<std::string>& wanted) const;

 private:
  struct Shard {
    Span<const Member> members;
    Span<const uint32_t> ends;
    std::vector<std::string> suffixes;
  };
  std::vector<int64_t> bounds_;
  std::vector<Shard> shards_;
};

// What `Find` gives in place of a value's start.
constexpr int64_t kAbsent = -1, kTwice = -2;

// Looks for suffixes among the members of one example, which lie in [start, end) of `buffer`.
// `places` gets the start and the end of each value. Gives false if a header is damaged.
bool Find(Bytes buffer, uint64_t start, uint64_t end, const std::vector<std::string>& suffixes,
          Span<int64_t> places, std::string& key);

// Reads values that are 1 to 18 ASCII digits. Gives false if any is something else.
bool ReadDigits(Bytes buffer, Span<const int64_t> starts, Span<const int64_t> ends,
                Span<int64_t> out);

}  // namespace feedline::tar
