// Reading, checking and parsing the records that one call wants.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "records/example.h"
#include "records/file.h"

namespace feedline::records {

// What the latest reads of some files have shown.
struct Pace {
  std::atomic<bool> slow{false};        // whether they had to wait for a network
  std::atomic<int64_t> quick_reads{0};  // how many in a row came from memory
};

// The records that one call wants, and where each goes.
struct Request {
  struct Item {
    uint64_t offset;
    uint32_t size;  // with its framing
    uint32_t row;
  };
  struct Group {
    std::shared_ptr<File> file;
    size_t begin, end;  // its items, in the file's order
  };

  std::vector<Item> items;
  std::vector<Group> groups;
  std::shared_ptr<Pace> pace;
  uint64_t mapping_limit = 0;  // Files are mapped while the process has no more bytes mapped.
};

// Where results go. The spans have one entry for each row of the batch.
struct Destination {
  Span<uint8_t> buffer;        // for the records; with no data, they are not kept
  Span<const int64_t> starts;  // of each payload in the buffer, with room for its framing
  Span<uint8_t> status;
  const Batch* batch = nullptr;  // parses each record while it is in the processor's cache
  bool framed = true;            // otherwise the bytes go to `starts` unchecked
};

// Checks and parses the records whose payloads are at `to.starts[row]`, for rows in [first, stop).
void Check(Bytes buffer, Span<const int64_t> ends, size_t first, size_t stop,
           const Destination& to);

// Reads, checks and parses; on slow storage, with many threads. Returns the last errno that made a
// row kUnavailable, or 0.
int Fetch(const Request& request, const Destination& to);

}  // namespace feedline::records
