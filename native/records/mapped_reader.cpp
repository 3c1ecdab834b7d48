#include "records/mapped_reader.h"

#include <algorithm>
#include <chrono>

namespace feedline::records {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestItems = 4;
// No disk gives a page in less time than this.
constexpr std::chrono::microseconds kPatience{25};
// Some sandboxes count no faults. There, this many copies in a row with such a wait for each item
// show that the files have left memory.
constexpr int kMostStalls = 3;

}  // namespace

MappedReader::MappedReader() : data_(new uint8_t[kRoom]), faults_(MajorFaults()) {}

bool MappedReader::Suits(Span<const Request::Item> items) {
  if (items.size() < kFewestItems) return false;
  uint64_t wanted = 0;
  for (const Request::Item& item : items) wanted += item.size;
  return items[items.size() - 1].offset - items[0].offset > 2 * wanted;
}

size_t MappedReader::Copy(const Mapping& mapping, Span<const Request::Item> items) {
  Mapping::Piece pieces[Mapping::kMostPieces];
  size_t count = 0;
  for (size_t used = 0; count < std::min(items.size(), most_); ++count) {
    const Request::Item& item = items[count];
    if (item.size > kLargestItem || (used += item.size) > kRoom) break;
    pieces[count] = {item.offset, item.size};
  }
  if (count == 0) return 0;
  most_ = std::min(2 * most_, Mapping::kMostPieces);
  const auto start = Clock::now();
  failed_ = !mapping.Copy({pieces, count}, {data_.get(), kRoom});
  const auto taken = Clock::now() - start;
  stalls_ = taken > static_cast<int>(count) * kPatience ? stalls_ + 1 : 0;
  waited_ = stalls_ >= kMostStalls || (taken > kPatience && MajorFaults() != faults_);
  return failed_ ? 0 : count;
}

}  // namespace feedline::records
