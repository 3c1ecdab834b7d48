// Framing and recovery. Any bytes are read as a shard, against a checksum worked out bit by bit.
// Then they become the payloads of a sound shard, where one damaged byte must cost one record.
#include "records/framing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "encode/example.h"
#include "fuzz/input.h"
#include "records/mapped_reader.h"
#include "records/shards.h"

using namespace feedline;
using namespace feedline::records;

namespace {

__attribute__((no_sanitize("address", "undefined", "coverage"))) bool HasChecksum(const uint8_t* at,
                                                                                  size_t size) {
  uint32_t crc = ~0u;
  for (size_t i = 0; i < size; ++i) {
    crc ^= at[i];
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (0x82f63b78u & -(crc & 1));
  }
  return Mask(~crc) == Load<uint32_t>(at + size);
}

// The steps of formats/tfrecord/_index.py.
ShardIndex Index(const Extent& file) {
  ShardIndex index;
  for (uint64_t position = 0; position < file.size;) {
    const Scanned found = Scan(file, position, 0);
    for (const uint32_t size : found.sizes) {
      index.starts.push_back(position);
      index.sizes.push_back(size);
      position += kFraming + size;
    }
    REQUIRE(position == found.position && position <= file.size);
    REQUIRE((found.stop == Stop::kEnd) == (position == file.size));
    if (found.stop != Stop::kBadHeader && found.stop != Stop::kTooLarge) break;
    std::optional<uint64_t> next = EndOfDamaged(file, position);
    if (!next) next = FindHeader(file, position + 1, file.size);
    if (!next) break;
    REQUIRE(position < *next && *next <= file.size);
    position = *next;
  }
  return index;
}

// Reads some of the records in any order, and checks each against the bytes of the shard.
void Read(const Shards& shards, const ShardIndex& index, Bytes shard, Input& input) {
  const int64_t count = index.sizes.size(), step = input.Between(0, 7);
  std::vector<int64_t> rows(count), indices(count), starts(count), ends(count);
  std::iota(rows.begin(), rows.end(), 0);
  for (const int64_t row : rows) indices[row] = (row * step + 1) % count;
  Buffer buffer(shards.LayOut(Readable(indices), Writable(starts), Writable(ends)));
  if (input.Flag()) buffer = Buffer();
  Buffer status(count, kUnavailable);
  const Request request = shards.Plan(Readable(indices), Readable(rows), nullptr);
  REQUIRE(Fetch(request, {Writable(buffer), Readable(starts), Writable(status)}) == 0);
  for (const int64_t row : rows) {
    const uint8_t* header = &shard[index.starts[indices[row]]];
    const uint32_t size = index.sizes[indices[row]];
    REQUIRE(HasChecksum(header, 8) && Load<uint64_t>(header) == size);
    REQUIRE(status[row] == (HasChecksum(header + kHeader, size) ? kSound : kBadChecksum));
    REQUIRE(buffer.empty() || std::memcmp(&buffer[starts[row]], header + kHeader, size) == 0);
  }
}

// A copy from a mapping gives the file's bytes, and fails without a signal past the file's end.
void CheckMapped(int fd, const ShardIndex& index, uint64_t base, Bytes shard) {
  const uint64_t page = sysconf(_SC_PAGESIZE), size = base + shard.size();
  const std::unique_ptr<Mapping> mapping = Mapping::Create(fd, size + 2 * page, UINT64_MAX);
  if (!mapping) return;  // The system refuses such copies.
  std::vector<Request::Item> items;
  for (size_t i = 0; i < index.sizes.size(); ++i) {
    items.push_back({base + index.starts[i], static_cast<uint32_t>(index.sizes[i] + kFraming), 0});
  }
  MappedReader reader;
  for (size_t first = 0; first < items.size() && !reader.failed();) {
    const size_t count = reader.Copy(*mapping, {&items[first], items.size() - first});
    const uint8_t* at = reader.data();
    for (size_t i = first; i < first + count; at += items[i++].size) {
      REQUIRE(std::memcmp(at, &shard[items[i].offset - base], items[i].size) == 0);
    }
    first += std::max<size_t>(count, 1);
  }
  for (const uint64_t offset : {size + page, size + 2 * page, UINT64_MAX}) {
    const Request::Item lost{offset, 16, 0};
    MappedReader::Prefetch(*mapping, lost);
    REQUIRE(reader.Copy(*mapping, {&lost, 1}) == 0 && reader.failed());
  }
}

// Where the records that were found begin.
std::vector<int64_t> Check(Bytes shard, Input& input) {
  static const auto descriptor = std::make_shared<Descriptor>(memfd_create("shard", 0));
  constexpr uint64_t kBase = 5;
  const int fd = descriptor->fd();
  REQUIRE(ftruncate(fd, kBase) == 0);
  REQUIRE(pwrite(fd, shard.data(), shard.size(), kBase) == static_cast<ssize_t>(shard.size()));
  const ShardIndex index = Index({fd, kBase, shard.size()});
  Shards shards({0, 0, static_cast<int64_t>(index.sizes.size())});
  shards.SetIndex(1, index);
  shards.SetFile(1, std::make_shared<File>(descriptor, kBase, shard.size()));
  Read(shards, index, shard, input);
  CheckMapped(fd, index, kBase, shard);
  return index.starts;
}

void CheckOneDamagedByte(Input& input) {
  const Bytes bytes = input.bytes();
  // One record may be long enough to put the others across the edge of a read.
  size_t padding = input.Between(0, 31) == 31 ? (128 << 10) - input.Between(0, 4000) : 0;
  Buffer shard;
  std::vector<int64_t> starts;
  for (size_t at = 0; at < bytes.size(); padding = 0) {
    const size_t size = std::min<size_t>(1 + 4 * bytes[at], bytes.size() - at) - 1;
    const size_t start = starts.emplace_back(shard.size());
    shard.resize(start + kFraming + size + padding);
    std::memcpy(&shard[start + kHeader], &bytes[at] + 1, size);
    encode::Frame({&shard[start], shard.size() - start});
    at += 1 + size;
  }
  if (starts.empty()) return;
  const auto touched = starts.begin() + input.Between(0, starts.size() - 1);
  const int64_t end = touched + 1 == starts.end() ? shard.size() : touched[1];
  const int64_t place = input.Between(*touched, input.Flag() ? end - 1 : *touched + kHeader - 1);
  shard[place] ^= input.Between(1, 255);
  if (place - *touched < static_cast<int64_t>(kHeader)) starts.erase(touched);
  REQUIRE(Check(Readable(shard), input) == starts);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  Check(input.bytes(), input);
  CheckOneDamagedByte(input);
  return 0;
}
