// Look-up tables for the Huffman codes of a sequential JPEG.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace feedline::image {

// A code as the file gives it. libjpeg has checked that it is a prefix code.
struct HuffmanSpec {
  std::array<uint8_t, 17> counts{};  // of the codes of each length; counts[0] is 0
  std::array<uint8_t, 256> symbols{};

  bool operator==(const HuffmanSpec& other) const {
    return counts == other.counts && symbols == other.symbols;
  }
};

// The value that `size` raw bits stand for.
constexpr int32_t Extend(int32_t raw, int size) {
  const int32_t mask = (1 << size) - 1;
  return raw - (mask & -static_cast<int32_t>(2 * raw <= mask));
}

// Decodes one symbol at a time.
class SymbolTable {
 public:
  struct Code {
    uint8_t length;  // 0 if no code begins with these bits
    uint8_t symbol;
  };

  void Build(const HuffmanSpec& spec);
  const HuffmanSpec& spec() const { return spec_; }

  // The code at the top of `bits`.
  Code Find(uint64_t bits) const {
    const Code code = short_codes_[bits >> (64 - kShort)];
    return code.length != 0 ? code : FindLong(bits >> 48);
  }

 private:
  static constexpr int kShort = 9;

  Code FindLong(uint32_t bits) const {
    // Counting, because a loop that stops early would be mispredicted.
    int length = kShort + 1;
    for (int i = kShort + 1; i <= 16; ++i) length += bits >= ends_[i];
    if (length > 16) return {0, 0};
    const uint8_t symbol = spec_.symbols[(bits >> (16 - length)) + first_symbols_[length]];
    return {static_cast<uint8_t>(length), symbol};
  }

  HuffmanSpec spec_;
  std::array<Code, 1 << kShort> short_codes_{};
  std::array<uint32_t, 17> ends_{};  // the first 16 bits that begin no code up to each length
  std::array<uint32_t, 17> first_symbols_{};  // a symbol's place minus its code, modulo 2^32
};

// Decodes up to two AC coefficients with one look-up. The time of a JPEG goes into a chain of
// dependent look-ups, each of which finds where the next begins, so this nearly halves it.
//
// The window holds all of the first coefficient and the code of the second, whose value may lie
// beyond it. With room for only one code, that coefficient takes both roles.
class PairTable {
 public:
  static constexpr int kWindow = 11;
  static constexpr int kLargestSize = 10;
  // Values of `advance` that no run of coefficients reaches.
  static constexpr uint8_t kEndOfBlock = 64, kUnknown = 255;

  struct Step {
    uint8_t bits;           // consumed by both coefficients
    uint8_t advance;        // in zigzag order, to the second
    uint8_t first_advance;  // to the first
    uint8_t shift;          // 64 - bits
    int16_t first_value;
    // The consumed bits plus this, modulo 2^16, are the second value's place in kValues.
    uint16_t value_offset;
  };

  // Extend(raw, size) is at 2^size + raw.
  static const std::array<int16_t, 2 << kLargestSize> kValues;

  void Build(const HuffmanSpec& spec);
  const SymbolTable& symbols() const { return symbols_; }
  const Step& Find(uint64_t bits) const { return steps_[bits >> (64 - kWindow)]; }

 private:
  SymbolTable symbols_;
  std::array<Step, 1 << kWindow> steps_{};
};

}  // namespace feedline::image
