#include "image/huffman.h"

#include <algorithm>

namespace feedline::image {
namespace {

// Calls `visit(code, length, symbol)` for each code of at most `longest` bits, in order.
template <typename Visit>
void ForEachCode(const HuffmanSpec& spec, int longest, Visit visit) {
  uint32_t code = 0, place = 0;
  for (int length = 1; length <= longest; ++length, code <<= 1) {
    for (int i = 0; i < spec.counts[length]; ++i) visit(code++, length, spec.symbols[place++]);
  }
}

constexpr auto MakeValues() {
  std::array<int16_t, 2 << PairTable::kLargestSize> values{};
  for (int size = 0; size <= PairTable::kLargestSize; ++size) {
    for (int raw = 0; raw < 1 << size; ++raw) values[(1 << size) + raw] = Extend(raw, size);
  }
  return values;
}

bool EndsBlock(uint8_t symbol) { return (symbol & 15) == 0 && symbol != 0xf0; }

// The step that ends with `symbol`, whose code ends the `length` bits of `prefix`.
PairTable::Step EndingWith(uint32_t prefix, int length, uint8_t symbol, int first_advance = 0,
                           int16_t first_value = 0) {
  const int size = symbol & 15;
  const int advance =
      EndsBlock(symbol) ? PairTable::kEndOfBlock : first_advance + (symbol >> 4) + 1;
  // Alone, it first stores a zero in the next place, which is zero or about to be overwritten.
  return PairTable::Step(length + size, advance, std::max(first_advance, 1), first_value,
                         (1 - prefix) << size);
}

}  // namespace

const std::array<int16_t, 2 << PairTable::kLargestSize> PairTable::kValues = MakeValues();

void SymbolTable::Build(const HuffmanSpec& spec) {
  if (spec == spec_) return;
  spec_ = spec;
  short_codes_.fill({0, 0});
  ForEachCode(spec, kShort, [&](uint32_t code, int length, uint8_t symbol) {
    std::fill_n(&short_codes_[code << (kShort - length)], 1 << (kShort - length),
                Code{static_cast<uint8_t>(length), symbol});
  });
  uint32_t code = 0, place = 0;
  for (int length = 1; length <= 16; ++length, code <<= 1) {
    first_symbols_[length] = place - code;
    place += spec.counts[length];
    code += spec.counts[length];
    ends_[length] = code << (16 - length);
  }
}

void PairTable::Build(const HuffmanSpec& spec) {
  if (spec == symbols_.spec() && steps_[0].advance() != 0) return;
  symbols_.Build(spec);
  steps_.fill(Step(0, kUnknown, 0, 0, 0));
  const auto fill = [&](uint32_t prefix, int length, Step step) {
    std::fill_n(&steps_[prefix << (kWindow - length)], 1 << (kWindow - length), step);
  };
  ForEachCode(spec, kWindow, [&](uint32_t code, int length, uint8_t symbol) {
    const int size = symbol & 15, used = length + size;
    if (size > kLargestSize) return;
    fill(code, length, EndingWith(code, length, symbol));
    if (EndsBlock(symbol)) return;
    ForEachCode(spec, kWindow - used, [&](uint32_t next_code, int next_length, uint8_t next) {
      if ((next & 15) > kLargestSize) return;
      for (int raw = 0; raw < 1 << size; ++raw) {
        const uint32_t prefix = (code << size | raw) << next_length | next_code;
        fill(prefix, used + next_length,
             EndingWith(prefix, used + next_length, next, (symbol >> 4) + 1, Extend(raw, size)));
      }
    });
  });
}

}  // namespace feedline::image
