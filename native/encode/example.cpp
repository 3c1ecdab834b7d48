#include "encode/example.h"

#include <cstring>
#include <stdexcept>

#include "records/crc32c.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie");

namespace feedline::encode {
namespace {

constexpr size_t kLongestVarint = 10;

uint8_t* PutVarint(uint64_t value, uint8_t* out) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<uint8_t>(value | 0x80);
  *out++ = static_cast<uint8_t>(value);
  return out;
}

// The size of a length-delimited field with its tag and length.
size_t FieldSize(size_t content) { return 2 + (63 - __builtin_clzll(content | 1)) / 7 + content; }

std::vector<uint8_t> Varints(Bytes numbers) {
  std::vector<uint8_t> varints;
  varints.reserve(numbers.size() / sizeof(uint64_t));
  uint8_t staged[4096];
  uint8_t* end = staged;
  for (size_t at = 0; at < numbers.size(); at += sizeof(uint64_t)) {
    uint64_t value;
    std::memcpy(&value, numbers.data() + at, sizeof value);
    end = PutVarint(value, end);
    if (end + kLongestVarint > staged + sizeof staged) {
      varints.insert(varints.end(), staged, end);
      end = staged;
    }
  }
  varints.insert(varints.end(), staged, end);
  return varints;
}

size_t ValueSize(const Feature& feature) { return feature.size(); }

size_t ValueSize(const std::vector<Feature>& steps) {
  size_t size = 0;
  for (const Feature& step : steps) size += FieldSize(step.size());
  return size;
}

template <typename Entry>
size_t EntrySize(const Entry& entry) {
  return FieldSize(entry.first.size()) + FieldSize(ValueSize(entry.second));
}

template <typename Map>
size_t MapSize(const Map& map) {
  size_t size = 0;
  for (const auto& entry : map) size += FieldSize(EntrySize(entry));
  return size;
}

}  // namespace

class Output {
 public:
  explicit Output(Span<uint8_t> memory) : next_(memory.begin()), end_(memory.end()) {}

  void Put(Bytes bytes) {
    if (bytes.size() > static_cast<size_t>(end_ - next_)) throw std::length_error("no room");
    if (!bytes.empty()) std::memcpy(next_, bytes.data(), bytes.size());
    next_ += bytes.size();
  }

  // The tag and length of a field whose content follows.
  void Open(int field, size_t size) {
    uint8_t head[1 + kLongestVarint] = {static_cast<uint8_t>(field << 3 | 2)};
    Put({head, static_cast<size_t>(PutVarint(size, head + 1) - head)});
  }

  void Field(int field, Bytes content) {
    Open(field, content.size());
    Put(content);
  }

 private:
  uint8_t* next_;
  uint8_t* end_;
};

namespace {

void WriteValue(const Feature& feature, Output& out) { feature.Write(out); }

void WriteValue(const std::vector<Feature>& steps, Output& out) {
  for (const Feature& step : steps) {
    out.Open(1, step.size());
    step.Write(out);
  }
}

template <typename Map>
void WriteMap(int field, const Map& map, Output& out) {
  out.Open(field, MapSize(map));
  for (const auto& entry : map) {
    out.Open(1, EntrySize(entry));
    out.Field(1, entry.first);
    out.Open(2, ValueSize(entry.second));
    WriteValue(entry.second, out);
  }
}

}  // namespace

Feature::Feature(Kind kind, std::vector<Bytes> parts) : kind_(kind), parts_(std::move(parts)) {
  if (kind != Kind::kBytes && parts_.size() != (kind == Kind::kEmpty ? 0u : 1u)) {
    throw std::invalid_argument("the wrong number of buffers for this kind of feature");
  }
  if (kind == Kind::kFloat || kind == Kind::kInt64) {
    if (parts_[0].size() % (kind == Kind::kFloat ? sizeof(float) : sizeof(int64_t)) != 0) {
      throw std::invalid_argument("a buffer does not hold a whole number of values");
    }
    // Protobuf leaves out an empty run of numbers.
    if (parts_[0].empty()) parts_.clear();
  }
  if (kind == Kind::kInt64 && !parts_.empty()) {
    varints_ = Varints(parts_[0]);
    parts_.clear();
    list_size_ = FieldSize(varints_.size());
  }
  for (Bytes part : parts_) list_size_ += FieldSize(part.size());
}

size_t Feature::size() const {
  if (kind_ == Kind::kEmpty) return 0;
  return kind_ == Kind::kMessage ? parts_[0].size() : FieldSize(list_size_);
}

void Feature::Write(Output& out) const {
  if (kind_ == Kind::kEmpty) return;
  if (kind_ == Kind::kMessage) return out.Put(parts_[0]);
  out.Open(static_cast<int>(kind_), list_size_);
  if (!varints_.empty()) out.Field(1, {varints_.data(), varints_.size()});
  for (Bytes part : parts_) out.Field(1, part);
}

size_t Example::size() const {
  return FieldSize(MapSize(features)) +
         (feature_lists.empty() ? 0 : FieldSize(MapSize(feature_lists)));
}

void Example::Write(Span<uint8_t> memory) const {
  Output out(memory);
  WriteMap(1, features, out);
  if (!feature_lists.empty()) WriteMap(2, feature_lists, out);
}

void Frame(Span<uint8_t> record) {
  const uint64_t length = record.size() - kHeaderSize - kFooterSize;
  std::memcpy(record.data(), &length, sizeof length);
  const uint32_t length_crc = records::MaskedCrc32c({record.data(), sizeof length});
  std::memcpy(record.data() + sizeof length, &length_crc, sizeof length_crc);
  const uint32_t payload_crc = records::MaskedCrc32c({record.data() + kHeaderSize, length});
  std::memcpy(record.end() - kFooterSize, &payload_crc, sizeof payload_crc);
}

}  // namespace feedline::encode
