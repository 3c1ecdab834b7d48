// Finding the records of a file: length, checksum of the length, payload, checksum of the payload.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "records/crc32c.h"
#include "records/file.h"

namespace feedline::records {

constexpr uint64_t kHeader = 12;
constexpr uint64_t kFraming = 16;
constexpr uint64_t kLargestRecord = uint64_t{1} << 31;

template <typename T>
T Load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// `at` has kHeader bytes.
[[gnu::always_inline]] inline bool SoundHeader(const uint8_t* at) {
  return MaskedCrc32c({at, 8}) == Load<uint32_t>(at + 8);
}

// Whether `record`, of at least kFraming bytes, is one record with both checksums right.
inline bool SoundRecord(Bytes record) {
  const Bytes payload = record.subspan(kHeader, record.size() - kFraming);
  return Load<uint64_t>(record.data()) == payload.size() && SoundHeader(record.data()) &&
         MaskedCrc32c(payload) == Load<uint32_t>(payload.end());
}

enum class Stop { kEnd, kPause, kBadHeader, kCutHeader, kCutPayload, kTooLarge };

struct Scanned {
  std::vector<uint32_t> sizes;  // of the payloads
  uint64_t position = 0;        // where it stopped
  Stop stop = Stop::kEnd;
  uint64_t claimed = 0;  // the length in the last sound header
  uint64_t digest = 0;   // continued over the sizes and stored checksums
};

// These throw std::system_error if the file cannot be read.

// Follows headers from `position` to the end or the first damage, pausing now and then.
Scanned Scan(const Extent& file, uint64_t position, uint64_t digest);

// The end of the record at `position`, if just one of its header's two fields is damaged.
std::optional<uint64_t> EndOfDamaged(const Extent& file, uint64_t position);

// The first sound header that starts in [from, to).
std::optional<uint64_t> FindHeader(const Extent& file, uint64_t from, uint64_t to);

}  // namespace feedline::records
