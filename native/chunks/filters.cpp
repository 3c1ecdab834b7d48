#include "chunks/filters.h"

#include <algorithm>
#include <cstring>

#include "chunks/rows.h"

namespace feedline::chunks {
namespace {

constexpr size_t kChecksumBytes = 4;
// libdeflate takes the end of its input byte by byte, and a chunk of equal values is little else.
// So it is given this many zeros after the stream.
constexpr size_t kPadding = 64;

bool HasChecksum(Bytes data) {
  if (data.size() < kChecksumBytes) return false;
  const size_t size = data.size() - kChecksumBytes;
  uint32_t stored = 0;
  for (size_t n = kChecksumBytes; n-- > 0;) stored = stored << 8 | data[size + n];
  return stored == Fletcher32(data.subspan(0, size));
}

template <typename T, typename Swap>
void SwapEach(Span<uint8_t> values, size_t offset, size_t step, Swap swap) {
  for (size_t at = offset; at < values.size(); at += step) {
    T value;
    std::memcpy(&value, &values[at], sizeof(T));
    value = swap(value);
    std::memcpy(&values[at], &value, sizeof(T));
  }
}

// Reverses `width` bytes at `offset` of each item.
void SwapBytes(Span<uint8_t> values, size_t item_size, size_t offset, size_t width) {
  const auto swap16 = [](uint16_t value) { return __builtin_bswap16(value); };
  const auto swap32 = [](uint32_t value) { return __builtin_bswap32(value); };
  const auto swap64 = [](uint64_t value) { return __builtin_bswap64(value); };
  // With a constant step, the compiler turns this into vector shifts.
  if (width == 2 && item_size == 2) return SwapEach<uint16_t>(values, 0, 2, swap16);
  if (width == 2) return SwapEach<uint16_t>(values, offset, item_size, swap16);
  if (width == 4) return SwapEach<uint32_t>(values, offset, item_size, swap32);
  if (width == 8) return SwapEach<uint64_t>(values, offset, item_size, swap64);
  for (size_t at = offset; at < values.size(); at += item_size) {
    std::reverse(&values[at], &values[at] + width);
  }
}

}  // namespace

uint32_t Fletcher32(Bytes data) {
  // Both sums count modulo 65535, and are 0 only as long as every word has been.
  const auto reduced = [](uint64_t sum) { return sum ? (sum - 1) % 65535 + 1 : 0; };
  constexpr size_t kBlock = 1 << 20;  // The sums of so many bytes cannot overflow.
  const size_t even = data.size() / 2 * 2;
  uint64_t low = 0, high = 0;
  for (size_t at = 0; at < even; low = reduced(low), high = reduced(high)) {
    for (const size_t end = std::min(even, at + kBlock); at < end; at += 2) {
      high += low += data[at] << 8 | data[at + 1];
    }
  }
  if (even < data.size()) high += low += data[even] << 8;
  return reduced(high) << 16 | reduced(low);
}

ChunkDecoder::ChunkDecoder(const Encoding& encoding, size_t size, Stored stored)
    : encoding_(encoding), size_(size), most_stored_(size + size / 4 + 4096), stored_(stored) {}

std::optional<Bytes> ChunkDecoder::Decode(const Entry& entry, Span<uint8_t> out) {
  if (entry.size <= 0 || static_cast<uint64_t>(entry.size) > most_stored_) return std::nullopt;
  const std::vector<int>& filters = encoding_.filters;
  const auto is_applied = [&](size_t n) { return !(entry.mask >> n & 1); };
  // Where filter `n` puts `size` bytes. The last to run writes straight to `out`.
  size_t last = 0, turn = 0;
  while (last < filters.size() && !is_applied(last)) ++last;
  const auto target = [&](size_t n, size_t size) {
    return n == last && size == size_ && !out.empty() ? out : Scratch(turn ^= 1, size);
  };
  Span<uint8_t> data = target(filters.size(), entry.size);
  if (!Fetch(entry.offset, data)) return std::nullopt;
  for (size_t n = filters.size(); n-- > 0;) {
    if (!is_applied(n)) continue;
    if (filters[n] == kFletcher32) {
      if (!HasChecksum({data.data(), data.size()})) return std::nullopt;
      data = data.subspan(0, data.size() - kChecksumBytes);
    } else if (filters[n] == kDeflate) {
      const bool has_checksum = filters[last] == kFletcher32 && last < n;
      const Span<uint8_t> plain = target(n, size_ + kChecksumBytes * has_checksum);
      if (!Inflate(data, plain)) return std::nullopt;
      data = plain;
    } else if (encoding_.item_size > 1) {
      // What is left after the last whole item, such as a checksum, was not shuffled.
      const Span<uint8_t> plain = target(n, data.size());
      const size_t whole = data.size() / encoding_.item_size * encoding_.item_size;
      Unshuffle({data.data(), whole}, encoding_.item_size, plain.subspan(0, whole));
      std::copy(data.begin() + whole, data.end(), plain.begin() + whole);
      data = plain;
    }
  }
  if (data.size() != size_) return std::nullopt;
  if (!out.empty() && data.data() != out.data()) {
    std::memcpy(out.data(), data.data(), size_);
    data = out;
  }
  for (const auto& [offset, width] : encoding_.swaps) {
    SwapBytes(data, encoding_.item_size, offset, width);
  }
  return Bytes(data.data(), size_);
}

// There is room for padding after it.
Span<uint8_t> ChunkDecoder::Scratch(size_t which, size_t size) {
  if (!scratch_[which]) scratch_[which].reset(new uint8_t[most_stored_ + kPadding]);
  return {scratch_[which].get(), size};
}

bool ChunkDecoder::Fetch(int64_t offset, Span<uint8_t> out) const {
  if (offset < 0) return false;
  if (stored_.descriptor) return ReadRows(*stored_.descriptor, {&offset, 1}, out) == 0;
  if (offset + static_cast<uint64_t>(out.size()) > stored_.memory.size()) return false;
  std::memcpy(out.data(), &stored_.memory[offset], out.size());
  return true;
}

// `packed` lies in a scratch buffer.
bool ChunkDecoder::Inflate(Span<uint8_t> packed, Span<uint8_t> out) {
  if (!encoding_.library) return false;
  if (!inflater_) inflater_.emplace(*encoding_.library);
  std::memset(packed.end(), 0, kPadding);
  const auto counts = inflater_->Inflate({packed.data(), packed.size() + kPadding}, out);
  return counts && counts->read <= packed.size() && counts->written == out.size();
}

}  // namespace feedline::chunks
