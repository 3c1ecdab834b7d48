#include "records/crc32c.h"

#include <cstring>

#include "common/simd.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define FEEDLINE_CRC __attribute__((target("sse4.2")))
#elif defined(__aarch64__)
#if defined(__linux__)
#include <sys/auxv.h>
#endif
#if defined(__clang__)
#define FEEDLINE_CRC __attribute__((target("crc")))
#else
#define FEEDLINE_CRC __attribute__((target("+crc")))
#endif
#endif

namespace feedline::records {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are loaded as they are stored");

uint64_t Word(const uint8_t* at) {
  uint64_t word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

// Polynomials are stored reflected: the top bit is x^0.
constexpr uint32_t kPolynomial = 0x82f63b78u;
constexpr uint32_t TimesX(uint32_t a) { return (a >> 1) ^ ((a & 1) ? kPolynomial : 0); }
constexpr uint32_t OverX(uint32_t a) { return (a >> 31) ? ((a ^ kPolynomial) << 1) | 1 : a << 1; }

constexpr uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = TimesX(b)) product ^= (a >> 31) ? b : 0;
  return product;
}

// What a run of zero bytes does to the register: it multiplies it by x^(8 * bytes).
class Zeros {
 public:
  constexpr explicit Zeros(size_t bytes) {
    uint32_t factor = 1u << 31;
    for (uint32_t power = 1u << 23; bytes != 0; bytes >>= 1, power = Multiply(power, power)) {
      if (bytes & 1) factor = Multiply(factor, power);
    }
    for (int lane = 0; lane < 4; ++lane) {
      for (uint32_t bit = 1; bit < 256; bit <<= 1) {
        const uint32_t image = Multiply(bit << (8 * lane), factor);
        for (uint32_t low = 0; low < bit; ++low)
          table_[lane][bit | low] = table_[lane][low] ^ image;
      }
    }
  }

  uint32_t operator()(uint64_t crc) const {
    return table_[0][crc & 255] ^ table_[1][(crc >> 8) & 255] ^ table_[2][(crc >> 16) & 255] ^
           table_[3][(crc >> 24) & 255];
  }

 private:
  uint32_t table_[4][256] = {};
};

template <size_t kBytes>
constexpr Zeros kZeros{kBytes};

uint32_t Portable(uint32_t crc, const uint8_t* at, size_t size) {
  for (; size >= 8; at += 8, size -= 8) {
    const uint64_t word = Word(at) ^ crc;
    crc = kZeros<8>(word) ^ kZeros<4>(word >> 32);
  }
  for (; size != 0; --size) crc = kZeros<1>(crc ^ *at++);
  return crc;
}

#ifdef FEEDLINE_CRC

#if defined(__x86_64__)
FEEDLINE_CRC inline uint64_t AddWord(uint64_t crc, uint64_t v) { return _mm_crc32_u64(crc, v); }
FEEDLINE_CRC inline uint64_t AddByte(uint64_t crc, uint8_t v) { return _mm_crc32_u8(crc, v); }
bool HasInstructions() { return true; }  // every level above the baseline includes SSE4.2
#else
// Assembly, because compilers disagree on when <arm_acle.h> declares these.
FEEDLINE_CRC inline uint64_t AddWord(uint64_t crc, uint64_t v) {
  asm("crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(v));
  return crc;
}
FEEDLINE_CRC inline uint64_t AddByte(uint64_t crc, uint8_t v) {
  asm("crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(v));
  return crc;
}
bool HasInstructions() {
#if defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#else
  return true;
#endif
}
#endif

// The instruction takes three cycles but can start on every one, so three runs go side by side.
template <size_t kRun>
FEEDLINE_CRC inline void Interleave(uint64_t& crc, const uint8_t*& at, size_t& size) {
  for (; size >= 3 * kRun; at += 3 * kRun, size -= 3 * kRun) {
    uint64_t first = crc, second = 0, third = 0;
    for (size_t i = 0; i < kRun; i += 8) {
      first = AddWord(first, Word(at + i));
      second = AddWord(second, Word(at + kRun + i));
      third = AddWord(third, Word(at + 2 * kRun + i));
    }
    crc = kZeros<kRun>(kZeros<kRun>(first) ^ second) ^ third;
  }
}

FEEDLINE_CRC uint32_t Hardware(uint32_t start, const uint8_t* at, size_t size) {
  uint64_t crc = start;
  Interleave<4096>(crc, at, size);
  Interleave<256>(crc, at, size);
  Interleave<64>(crc, at, size);
  for (; size >= 8; at += 8, size -= 8) crc = AddWord(crc, Word(at));
  for (; size != 0; --size) crc = AddByte(crc, *at++);
  return static_cast<uint32_t>(crc);
}

#endif  // FEEDLINE_CRC

auto Choose() {
#ifdef FEEDLINE_CRC
  if (ActiveSimd() != Simd::kBaseline && HasInstructions()) return &Hardware;
#endif
  return &Portable;
}

}  // namespace

uint32_t Crc32c(Bytes data, uint32_t before) {
  static const auto extend = Choose();
  return ~extend(~before, data.data(), data.size());
}

uint32_t MaskedCrc32c(Bytes data) { return Mask(Crc32c(data)); }

uint32_t LengthWithChecksum(uint32_t masked) {
  const uint32_t rotated = masked - Mask(0);
  uint32_t crc = ~((rotated << 15) | (rotated >> 17));
  for (int bit = 0; bit < 64; ++bit) crc = OverX(crc);
  return ~crc;
}

}  // namespace feedline::records
