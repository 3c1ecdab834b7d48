// What our decoders need from the header that libjpeg has read, for a sequential JPEG with one
// Huffman-coded scan. None of it needs jpeg_start_decompress, which takes a sixth of a small
// image's time.
#pragma once

#include <optional>

#include "image/direct_rows.h"
#include "image/jpeg_library.h"

namespace feedline::image {

// Whether the scan's parameters are the usual ones, and its tables are there and valid. If not,
// libjpeg must be started before the functions below, so that it refuses or completes them.
bool HasSoundTables(const jpeg_decompress_struct& info);

// False if `scan` cannot take this one.
bool StartScan(const jpeg_decompress_struct& info, ScanDecoder& scan);

// The picture, if it is one that DirectRows decodes as libjpeg would with these settings.
std::optional<JpegFrame> OrdinaryFrame(const jpeg_decompress_struct& info);

}  // namespace feedline::image
