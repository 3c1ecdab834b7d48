#include "image/scan.h"

#include <algorithm>
#include <cstring>

#include "image/dispatch.h"

namespace feedline::image {
namespace {

using Bits = ScanDecoder::Bits;
using Step = PairTable::Step;

// A coefficient takes at most 31 bits.
constexpr size_t kPadding = ScanDecoder::kMostBlocks * 64 * 4 + 32;
constexpr size_t kLargestKeptStream = 8 << 20;

constexpr auto MakeZigzag() {
  std::array<uint8_t, 64> places{};
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 ? i : diagonal - i, column = diagonal - row;
      if (row < 8 && column < 8) places[next++] = row * 8 + column;
    }
  }
  return places;
}

constexpr std::array<uint8_t, 64> kZigzag = MakeZigzag();

FEEDLINE_INLINE inline void Refill(Bits& reader) {
  uint64_t word;
  std::memcpy(&word, reader.next, 8);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
  word = __builtin_bswap64(word);
#endif
  reader.bits |= word >> reader.count;
  reader.next += (reader.count ^ 63) >> 3;
  reader.count |= 56;
}

FEEDLINE_INLINE inline void Drop(Bits& reader, uint64_t count) {
  reader.bits <<= count;
  reader.count -= count;
}

// Consumes a code and the `size` bits after it, and gives their value.
FEEDLINE_INLINE inline int32_t TakeValue(Bits& reader, int length, int size) {
  const auto raw = static_cast<int32_t>(reader.bits << length >> 1 >> (63 - size));
  Drop(reader, length + size);
  return Extend(raw, size);
}

// Takes a step that stays inside the block, and gives the next; `k` is the place of the last
// coefficient so far.
//
// The next step is looked up before this one's stores, so that it never waits for their addresses.
template <bool kKeep>
FEEDLINE_INLINE inline Step TakeStep(Bits& reader, const PairTable& table, Step step, size_t& k,
                                     int16_t* block) {
  const size_t first = k + step.first_advance();
  const uint64_t bits = reader.bits;
  k += step.advance();
  Drop(reader, step.bits());
  const Step next = table.Find(reader.bits);
  if constexpr (kKeep) {
    const size_t first_place = kZigzag[first], place = kZigzag[k];
    const int16_t value = step.value(bits);
    block[first_place] = step.first_value();
    block[place] = value;
  }
  return next;
}

// On entry and on return, the reader holds at least 16 bits.
template <bool kKeep>
FEEDLINE_INLINE inline bool DecodeAc(Bits& reader, const PairTable& table, int16_t* block) {
  static_assert(3 * PairTable::kWindow + 2 * PairTable::kLargestSize <= 56);
  // Looking up before refilling keeps the refill out of the chain of dependent steps.
  Step step = table.Find(reader.bits);
  for (size_t k = 0;;) {
    Refill(reader);
    if (__builtin_expect(k + step.advance() < 63, 1)) {
      step = TakeStep<kKeep>(reader, table, step, k, block);
      if (__builtin_expect(k + step.advance() < 63, 1)) {
        step = TakeStep<kKeep>(reader, table, step, k, block);
        continue;
      }
    }
    if (step.advance() == PairTable::kEndOfBlock && k + step.first_advance() < 63) {
      if constexpr (kKeep) block[kZigzag[k + step.first_advance()]] = step.first_value();
      Drop(reader, step.bits());
      return true;
    }
    // A long code, or the last places of the block, where a second code may be the next block's.
    Refill(reader);
    const SymbolTable::Code code = table.symbols().Find(reader.bits);
    if (code.length == 0) return false;
    const int size = code.symbol & 15;
    const int32_t value = TakeValue(reader, code.length, size);
    if (size == 0 && code.symbol != 0xf0) return true;
    k += (code.symbol >> 4) + 1;
    if (k > 63) return false;
    if constexpr (kKeep) block[kZigzag[k]] = static_cast<int16_t>(value);
    if (k == 63) return true;
    step = table.Find(reader.bits);
  }
}

// The table for `specs[component]`, which is an earlier component's if that has the same code.
template <typename Table>
const Table* Share(Table* tables, const HuffmanSpec* const* specs, int component) {
  int owner = 0;
  while (!(*specs[owner] == *specs[component])) ++owner;
  tables[owner].Build(*specs[owner]);
  return &tables[owner];
}

}  // namespace

bool ScanDecoder::Start(Bytes data, const Layout& layout) {
  if (!Unstuff(data) || (layout.restart_interval == 0 && bounds_.size() > 2)) return false;
  blocks_ = layout.blocks;
  for (int i = 0; i < blocks_; ++i) {
    const int component = layout.membership[i];
    tables_[i] = {Share(dc_, layout.dc, component), Share(ac_, layout.ac, component), component};
  }
  units_per_row_ = layout.units_per_row;
  restart_interval_ = layout.restart_interval;
  next_ = HasVectors() ? NextAvx2 : NextBaseline;
  Rewind();
  return true;
}

void ScanDecoder::Rewind() {
  column_ = 0;
  interval_ = 0;
  KeepColumns(0, units_per_row_);
  BeginInterval();
}

void ScanDecoder::KeepColumns(uint32_t begin, uint32_t end) {
  first_column_ = begin;
  kept_columns_ = end - begin;
}

void ScanDecoder::Trim() {
  if (stream_.size() > kLargestKeptStream) {
    stream_ = std::vector<uint8_t>();
    bounds_ = std::vector<size_t>();
  }
}

bool ScanDecoder::Unstuff(Bytes data) {
  if (stream_.size() < data.size() + kPadding) stream_.resize(data.size() + kPadding);
  bounds_.assign(1, 0);
  uint8_t* out = stream_.data();
  for (const uint8_t* in = data.begin(); data.end() - in >= 2;) {
    const auto* mark = static_cast<const uint8_t*>(std::memchr(in, 0xff, data.end() - in - 1));
    if (mark == nullptr) break;
    out = std::copy(in, mark + 1, out);
    in = mark + 2;
    if (mark[1] == 0) continue;
    const size_t restarts = bounds_.size() - 1;
    bounds_.push_back(--out - stream_.data());
    if (mark[1] == 0xd9) {
      std::fill_n(out, kPadding, 0);
      return true;
    }
    if (mark[1] != 0xd0 + restarts % 8) break;
  }
  return false;
}

void ScanDecoder::BeginInterval() {
  reader_ = {0, 0, stream_.data() + bounds_[interval_]};
  Refill(reader_);
  last_bit_ = bounds_[interval_ + 1] * 8;
  units_to_restart_ = restart_interval_;
  std::fill_n(predictions_, kMostComponents, 0);
}

template <bool kKeep>
FEEDLINE_INLINE inline bool ScanDecoder::DecodeUnit(Block* const* blocks) {
  Bits reader = reader_;
  for (int i = 0; i < blocks_; ++i) {
    const BlockTables& tables = tables_[i];
    int16_t* block = kKeep ? *blocks[i] : nullptr;
    // The last block left at least 16 bits, so the look-up need not wait for the refill.
    const SymbolTable::Code code = tables.dc->Find(reader.bits);
    Refill(reader);
    if (code.length == 0) return false;
    uint32_t& prediction = predictions_[tables.component];
    prediction += TakeValue(reader, code.length, code.symbol & 15);
    if constexpr (kKeep) block[0] = static_cast<int16_t>(prediction);
    if (!DecodeAc<kKeep>(reader, *tables.ac, block)) return false;
  }
  reader_ = reader;
  return BitsRead() <= last_bit_;
}

FEEDLINE_INLINE inline bool ScanDecoder::Advance(Block* const* blocks) {
  if (restart_interval_ != 0) {
    if (units_to_restart_ == 0) {
      if (last_bit_ - BitsRead() >= 8 || ++interval_ + 1 >= bounds_.size()) return false;
      BeginInterval();
    }
    --units_to_restart_;
  }
  const bool keep = blocks != nullptr && column_ - first_column_ < kept_columns_;
  if (++column_ == units_per_row_) column_ = 0;
  return keep ? DecodeUnit<true>(blocks) : DecodeUnit<false>(nullptr);
}

bool ScanDecoder::NextBaseline(ScanDecoder& decoder, Block* const* blocks) {
  return decoder.Advance(blocks);
}

// For BMI2, whose shifts take their count from any register.
FEEDLINE_AVX2 bool ScanDecoder::NextAvx2(ScanDecoder& decoder, Block* const* blocks) {
  return decoder.Advance(blocks);
}

}  // namespace feedline::image
