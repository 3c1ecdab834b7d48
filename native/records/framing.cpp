#include "records/framing.h"

#include <algorithm>
#include <memory>
#include <system_error>

namespace feedline::records {
namespace {

constexpr uint64_t kWindow = 128 << 10;
constexpr uint64_t kWorthSkipping = 8 << 10;  // larger payloads cost more to copy than a call
constexpr uint64_t kPauseBytes = 64 << 20;

class Window {
 public:
  explicit Window(const Extent& file)
      : file_(file), data_(file.memory ? nullptr : new uint8_t[kWindow]) {}

  // `count` bytes that lie within the file, reading up to `ahead` if they are not at hand.
  const uint8_t* At(uint64_t offset, uint64_t count, uint64_t ahead = kWindow) {
    if (file_.memory) return file_.memory + offset;
    if (offset < start_ || offset + count > start_ + size_) {
      start_ = offset;
      size_ = std::min(ahead, file_.size - offset);
      if (const int error = file_.Read(offset, {data_.get(), size_})) {
        throw std::system_error(error, std::generic_category());
      }
    }
    return data_.get() + (offset - start_);
  }

 private:
  const Extent& file_;
  std::unique_ptr<uint8_t[]> data_;
  uint64_t start_ = 0, size_ = 0;
};

bool Fits(const Extent& file, uint64_t position, uint64_t length) {
  return file.size - position >= kFraming && length <= file.size - position - kFraming;
}

uint64_t Mix(uint64_t digest, uint64_t value) {
  digest = (digest ^ value) * 0x9e3779b97f4a7c15u;
  return digest ^ (digest >> 29);
}

}  // namespace

Scanned Scan(const Extent& file, uint64_t position, uint64_t digest) {
  Window window(file);
  Scanned found;
  const uint64_t pause = position + kPauseBytes;
  found.stop = [&] {
    while (position < file.size) {
      if (position >= pause) return Stop::kPause;
      if (file.size - position < kHeader) return Stop::kCutHeader;
      const uint8_t* header = window.At(position, kHeader);
      if (!SoundHeader(header)) return Stop::kBadHeader;
      const uint64_t length = found.claimed = Load<uint64_t>(header);
      if (length > kLargestRecord) return Stop::kTooLarge;
      if (!Fits(file, position, length)) return Stop::kCutPayload;
      position += kFraming + length;
      // The payload's checksum lies against the next header, so it comes at no cost.
      const uint8_t* footer = window.At(position - 4, 4, length < kWorthSkipping ? kWindow : 16);
      digest = Mix(digest, length << 32 | Load<uint32_t>(footer));
      found.sizes.push_back(static_cast<uint32_t>(length));
    }
    return Stop::kEnd;
  }();
  found.position = position;
  found.digest = digest;
  return found;
}

std::optional<uint64_t> EndOfDamaged(const Extent& file, uint64_t position) {
  if (position > file.size || !Fits(file, position, 0)) return std::nullopt;
  Window window(file);
  const uint8_t* header = window.At(position, kHeader);
  const uint64_t lengths[] = {LengthWithChecksum(Load<uint32_t>(header + 8)),
                              Load<uint64_t>(header)};
  for (const uint64_t length : lengths) {
    if (length > kLargestRecord || !Fits(file, position, length)) continue;
    const uint64_t end = position + kHeader + length;
    uint32_t crc = 0;
    for (uint64_t at = position + kHeader; at < end; at += kWindow) {
      const uint64_t count = std::min(kWindow, end - at);
      crc = Crc32c({window.At(at, count), count}, crc);
    }
    if (Mask(crc) == Load<uint32_t>(window.At(end, 4))) return end + 4;
  }
  return std::nullopt;
}

std::optional<uint64_t> FindHeader(const Extent& file, uint64_t from, uint64_t to) {
  Window window(file);
  for (uint64_t at = from; at < to && at + kHeader <= file.size; ++at) {
    const uint8_t* header = window.At(at, kHeader);
    const uint64_t length = Load<uint64_t>(header);
    // Runs of zeros are the commonest damage, and need no checksum to rule out.
    if (length > kLargestRecord || (length == 0 && Load<uint32_t>(header + 8) == 0)) continue;
    if (SoundHeader(header)) return at;
  }
  return std::nullopt;
}

}  // namespace feedline::records
