#include "chunks/rows.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace feedline::chunks {
namespace {

constexpr size_t kLongestRead = 1 << 30;

int ReadAt(int descriptor, int64_t offset, Span<uint8_t> out) {
  for (size_t done = 0; done < out.size();) {
    const ssize_t count = pread(descriptor, out.data() + done,
                                std::min(out.size() - done, kLongestRead), offset + done);
    if (count == 0) return kEndOfFile;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += count;
  }
  return 0;
}

// With a constant item size, the compiler turns this into vector interleaves.
inline void Interleave(const uint8_t* __restrict planes, size_t items, size_t item_size,
                       uint8_t* __restrict out) {
  for (size_t item = 0; item < items; ++item) {
    for (size_t byte = 0; byte < item_size; ++byte) {
      out[item * item_size + byte] = planes[byte * items + item];
    }
  }
}

}  // namespace

int ReadRows(int descriptor, Span<const int64_t> offsets, Span<uint8_t> out) {
  if (offsets.empty()) return 0;
  const size_t row = out.size() / offsets.size();
  for (size_t first = 0, end; first < offsets.size(); first = end) {
    end = first + 1;
    while (end < offsets.size() &&
           static_cast<uint64_t>(offsets[end]) == static_cast<uint64_t>(offsets[end - 1]) + row) {
      ++end;
    }
    const Span<uint8_t> run = out.subspan(first * row, (end - first) * row);
    if (const int status = ReadAt(descriptor, offsets[first], run)) return status;
  }
  return 0;
}

void Unshuffle(Bytes shuffled, size_t item_size, Span<uint8_t> out) {
  const size_t items = out.size() / item_size;
  switch (item_size) {
    case 2:
      return Interleave(shuffled.data(), items, 2, out.data());
    case 4:
      return Interleave(shuffled.data(), items, 4, out.data());
    case 8:
      return Interleave(shuffled.data(), items, 8, out.data());
    default:
      return Interleave(shuffled.data(), items, item_size, out.data());
  }
}

int64_t LzfSize(Bytes packed) {
  int64_t size = 0;
  size_t at = 0;
  while (at < packed.size()) {
    const unsigned code = packed[at], length = code >> 5;
    if (length == 0) {  // literal bytes
      size += code + 1;
      at += code + 2;
    } else if (length < 7) {  // a copy, with one more byte of distance
      size += length + 2;
      at += 2;
    } else {  // a copy, with a byte of length before that
      if (at + 1 == packed.size()) return -1;
      size += length + 2 + packed[at + 1];
      at += 3;
    }
  }
  return at == packed.size() ? size : -1;
}

}  // namespace feedline::chunks
