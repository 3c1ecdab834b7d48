// The entropy decoder for the one scan of a sequential, Huffman-coded JPEG.
//
// It takes sound streams only. On anything odd it gives up, and libjpeg's own decoder starts over
// and has the last word.
#pragma once

#include <vector>

#include "common/span.h"
#include "image/huffman.h"

namespace feedline::image {

using Block = int16_t[64];

// Thrown when a decoder of ours gives up, so that libjpeg starts over and has the last word.
struct StartOver {};

class ScanDecoder {
 public:
  static constexpr int kMostComponents = 4, kMostBlocks = 10;

  struct Layout {
    const HuffmanSpec* dc[kMostComponents];
    const HuffmanSpec* ac[kMostComponents];
    int components;
    int blocks;                   // in a minimum coded unit
    int membership[kMostBlocks];  // the component of each
    uint32_t restart_interval;    // in units; 0 for none
    uint32_t units_per_row;
  };

  // `data` begins with the scan. False unless the end-of-image marker follows the scan.
  bool Start(Bytes data, const Layout& layout);
  // Goes back to the first unit.
  void Rewind();
  // Units outside these columns are passed over, and their blocks left as they are.
  void KeepColumns(uint32_t begin, uint32_t end);
  // Decodes the next unit into zeroed blocks, or passes over it if there are none.
  bool Next(Block* const* blocks) { return next_(*this, blocks); }
  // Lets go of the memory that an unusually large image needed.
  void Trim();

  // At least 56 bits are valid after Refill, with no branch and no bounds check: Next compares
  // the position with the end after each unit, and the buffer is padded by the longest unit.
  struct Bits {
    uint64_t bits;
    uint64_t count;
    const uint8_t* next;
  };

 private:
  struct BlockTables {
    const SymbolTable* dc;
    const PairTable* ac;
    int component;
  };

  bool Unstuff(Bytes data);
  void BeginInterval();
  size_t BitsRead() const { return (reader_.next - stream_.data()) * 8 - reader_.count; }
  template <bool kKeep>
  bool DecodeUnit(Block* const* blocks);
  bool Advance(Block* const* blocks);
  static bool NextBaseline(ScanDecoder& decoder, Block* const* blocks);
  static bool NextAvx2(ScanDecoder& decoder, Block* const* blocks);

  bool (*next_)(ScanDecoder&, Block* const*) = nullptr;
  Bits reader_{};
  BlockTables tables_[kMostBlocks]{};
  int blocks_ = 0;
  uint32_t predictions_[kMostComponents]{};
  uint32_t column_ = 0, units_per_row_ = 0, first_column_ = 0, kept_columns_ = 0;
  uint32_t restart_interval_ = 0, units_to_restart_ = 0;
  size_t interval_ = 0, last_bit_ = 0;

  std::vector<uint8_t> stream_;  // without stuffed zeros and markers
  std::vector<size_t> bounds_;   // of the restart intervals in it
  SymbolTable dc_[kMostComponents];
  PairTable ac_[kMostComponents];
};

}  // namespace feedline::image
