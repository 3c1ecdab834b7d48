// CRC-32C, the checksum of TFRecord files.
#pragma once

#include <cstdint>

#include "common/span.h"

namespace feedline::records {

// The checksum of `data`; or, given that of the bytes before it, of both together.
uint32_t Crc32c(Bytes data, uint32_t before = 0);

// Files store checksums in this form.
inline uint32_t Mask(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8u; }

uint32_t MaskedCrc32c(Bytes data);

// The one number under 2^32 whose eight little-endian bytes have this masked checksum.
uint32_t LengthWithChecksum(uint32_t masked);

}  // namespace feedline::records
