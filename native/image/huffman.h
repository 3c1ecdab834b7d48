// Look-up tables for the Huffman codes of a sequential JPEG.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace feedline::image {

// A code as the file gives it. It has been checked to be a prefix code.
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
  // A wider window finds more pairs, but two such tables no longer stay in the first cache.
  static constexpr int kWindow = 10;
  static constexpr int kLargestSize = 10;
  // Values of `advance` that no run of coefficients reaches.
  static constexpr uint8_t kEndOfBlock = 64, kUnknown = 255;

  // Packed by hand, so that it stays in one register.
  class Step {
   public:
    constexpr Step() = default;
    constexpr Step(uint8_t bits, uint8_t advance, uint8_t first_advance, int16_t first_value,
                   uint16_t value_offset)
        : word_(bits | advance << 8 | uint32_t{static_cast<uint16_t>(first_value)} << 16 |
                uint64_t{value_offset} << 32 | uint64_t{first_advance} << 56) {}

    // Consumed by both coefficients.
    uint64_t bits() const { return word_ & 255; }
    // In zigzag order: to the second coefficient, and to the first.
    size_t advance() const { return word_ >> 8 & 255; }
    size_t first_advance() const { return word_ >> 56; }
    int16_t first_value() const { return static_cast<int16_t>(word_ >> 16); }
    // The consumed bits plus the offset, modulo 2^16, are the second value's place in kValues.
    int16_t value(uint64_t stream) const {
      return kValues[static_cast<uint16_t>((stream >> (-word_ & 63)) + (word_ >> 32))];
    }

   private:
    uint64_t word_ = 0;
  };

  // Extend(raw, size) is at 2^size + raw.
  static const std::array<int16_t, 2 << kLargestSize> kValues;

  void Build(const HuffmanSpec& spec);
  const SymbolTable& symbols() const { return symbols_; }
  Step Find(uint64_t bits) const { return steps_[bits >> (64 - kWindow)]; }

 private:
  SymbolTable symbols_;
  std::array<Step, 1 << kWindow> steps_{};
};

}  // namespace feedline::image
