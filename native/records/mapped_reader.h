// Copying small, scattered records from mapped files, for as long as that waits for no storage.
#pragma once

#include <memory>

#include "records/fetch.h"
#include "records/mapping.h"

namespace feedline::records {

// One thread's copies during one call.
class MappedReader {
 public:
  MappedReader();

  // Whether these items of one file are many and far apart. Neighbours are better read together.
  static bool Suits(Span<const Request::Item> items);

  static void Prefetch(const Mapping& mapping, const Request::Item& item) {
    if (item.size <= kLargestItem) mapping.Prefetch({item.offset, item.size});
  }

  // Lays the first few items end to end at `data()`, and returns how many. That is none if the
  // first is large, or if the copy failed.
  size_t Copy(const Mapping& mapping, Span<const Request::Item> items);

  const uint8_t* data() const { return data_.get(); }
  bool failed() const { return failed_; }
  // Whether a copy has had to wait for storage.
  bool waited() const { return waited_; }

 private:
  static constexpr uint32_t kLargestItem = 16 << 10;
  static constexpr size_t kRoom = 64 << 10;

  const std::unique_ptr<uint8_t[]> data_;
  const int64_t faults_;
  size_t most_ = 4;  // It grows, so that few faults are spent on files that have left memory.
  int stalls_ = 0;
  bool failed_ = false, waited_ = false;
};

}  // namespace feedline::records
