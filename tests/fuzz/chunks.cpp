// The native loops under HDF5 chunks and rows, against loops that take a byte at a time. Offsets
// come from a file's own list of chunks, so they may be anything.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "chunks/bricks.h"
#include "chunks/frames.h"
#include "chunks/grid.h"
#include "chunks/rows.h"
#include "fuzz/input.h"

using namespace feedline;
using namespace feedline::chunks;

namespace {

void CheckUnshuffle(Bytes bytes, Input& input) {
  const size_t item_size = input.Between(1, 17), items = bytes.size() / item_size;
  const Buffer shuffled(bytes.begin(), bytes.begin() + items * item_size);
  Buffer plain(shuffled.size());
  Unshuffle(Readable(shuffled), item_size, Writable(plain));
  for (size_t i = 0; i < shuffled.size(); ++i) {
    REQUIRE(shuffled[i] == plain[i % items * item_size + i / items]);
  }
}

void CheckRows(Bytes file, Input& input) {
  static const int fd = memfd_create("rows", 0);
  const int64_t size = file.size(), row = input.Between(1, 64);
  REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, file.data(), size, 0) == size);
  std::vector<int64_t> offsets(input.Between(0, 8));
  uint64_t next = 0;
  bool inside = true;
  for (int64_t& offset : offsets) {
    const int64_t kind = input.Between(0, 7);
    if (kind == 7) next = (input.Flag() ? INT64_MAX : 0) - input.Between(0, 2 * row);
    offset = kind < 3 ? input.Between(0, size) : next;
    next = static_cast<uint64_t>(offset) + row;
    inside &= 0 <= offset && offset <= size - row;
  }
  Buffer rows(offsets.size() * row);
  REQUIRE((ReadRows(fd, Readable(offsets), Writable(rows)) == 0) == inside);
  for (size_t i = 0; inside && i < offsets.size(); ++i) {
    REQUIRE(std::memcmp(&rows[i * row], &file[offsets[i]], row) == 0);
  }
}

void CheckBricks(Input& input) {
  constexpr int64_t kFirst = 2, kLines = 3, kLast = 4;
  static const Buffer file = [] {
    Buffer bytes(kFirst * kLines * kLast * kBrickSide * kBrickSide * 8);
    for (size_t n = 0; n < bytes.size(); ++n) bytes[n] = n * 7 + n / 256;
    return bytes;
  }();
  static const int fd = memfd_create("bricks", 0);
  static const bool written = write(fd, file.data(), file.size()) == int64_t(file.size());
  const int64_t item = 1 << input.Between(0, 3), brick = kLines * kBrickSide * kBrickSide * item;
  const int64_t whole[] = {kFirst * kBrickSide, kLines, kLast * kBrickSide};
  std::array<int64_t, 3> start, shape;
  for (size_t axis = 0; axis < 3; ++axis) {
    start[axis] = input.Between(0, whole[axis] - 1);
    shape[axis] = input.Between(1, whole[axis] - start[axis]);
  }
  const int64_t line = shape[2] * item;
  Buffer box(shape[0] * shape[1] * line);
  const Bricks bricks{fd, 0, kLast * brick, brick, static_cast<size_t>(item)};
  REQUIRE(written && ReadBricks(bricks, start, {box.data(), shape, shape[1] * line, line}) == 0);
  for (int64_t n = 0; n < shape[0] * shape[1] * shape[2]; ++n) {
    const int64_t x = start[0] + n / shape[2] / shape[1], y = start[1] + n / shape[2] % shape[1];
    const int64_t z = start[2] + n % shape[2];
    const int64_t at = (x / kBrickSide * kLast + z / kBrickSide) * brick +
                       ((y * kBrickSide + x % kBrickSide) * kBrickSide + z % kBrickSide) * item;
    REQUIRE(std::memcmp(&box[n * item], &file[at], item) == 0);
  }
}

const Libdeflate& Library() {
  static const Libdeflate library("libdeflate.so.0");
  return library;
}

// HDF5's filters as a writer applies them. Deflate gets one block that is stored as it is.
Buffer Filtered(const Buffer& plain, int filter, size_t item_size) {
  Buffer out = plain;
  const size_t size = plain.size(), items = size / item_size;
  uint32_t low = filter == kDeflate, high = 0;
  if (filter == kShuffle) {
    for (size_t n = 0; n < items * item_size; ++n)
      out[n] = plain[n % items * item_size + n / items];
  } else if (filter == kDeflate) {
    out.insert(out.begin(), {0x78, 1, 1, uint8_t(size), uint8_t(size >> 8), uint8_t(~size),
                             uint8_t(~size >> 8)});
    for (uint8_t byte : plain) low = (low + byte) % 65521, high = (high + low) % 65521;
    for (uint32_t part : {high >> 8, high, low >> 8, low}) out.push_back(part);
  } else {
    const auto add = [](uint32_t a, uint32_t b) { return (a + b) % 65536 + (a + b) / 65536; };
    for (size_t n = 0; n < size; n += 2) {
      low = add(low, plain[n] << 8 | (n + 1 < size ? plain[n + 1] : 0)), high = add(high, low);
    }
    for (uint32_t part : {low, low >> 8, high, high >> 8}) out.push_back(part);
  }
  return out;
}

// A small array, stored with any filters. One chunk may be absent, listed wrongly, or hold the
// input's bytes. All the others must read as they were written.
void CheckGrid(Bytes noise, Input& input) {
  static const std::vector<int> kFilters[] = {{},
                                              {kDeflate},
                                              {kShuffle, kDeflate},
                                              {kFletcher32},
                                              {kShuffle, kDeflate, kFletcher32},
                                              {kFletcher32, kShuffle, kDeflate}};
  const int64_t item = input.Between(1, 9), swapped = input.Between(0, item);
  const std::vector<int>& filters = kFilters[input.Between(0, 5)];
  Shape shape(3), steps(3);
  for (size_t n = 0; n < 3; ++n) shape[n] = input.Between(1, 4), steps[n] = input.Between(1, 4);
  Encoding encoding{size_t(item), filters, {}, &Library()};
  if (swapped) encoding.swaps.push_back({item - swapped, swapped});
  const Grid grid(shape, steps, encoding);
  const auto value = [&](int64_t x, int64_t y, int64_t z, int64_t byte) {
    return uint8_t(((x * 8 + y) * 8 + z) * 11 + byte * 37);
  };
  const auto number_of = [&](int64_t x, int64_t y, int64_t z) {
    return (x / steps[0] * grid.counts[1] + y / steps[1]) * grid.counts[2] + z / steps[2];
  };

  Buffer file;
  std::vector<Entry> entries;
  const int64_t mask = input.Flag() ? 0 : input.Between(0, 7);
  for (int64_t number = 0; number < grid.total; ++number) {
    Buffer chunk(grid.chunk_bytes);
    for (int64_t at = 0; at < grid.chunk_bytes; ++at) {
      const int64_t n = at / item, byte = at % item;
      chunk[at] =
          value(number / grid.per_slab * steps[0] + n / steps[2] / steps[1],
                number % grid.per_slab / grid.counts[2] * steps[1] + n / steps[2] % steps[1],
                number % grid.counts[2] * steps[2] + n % steps[2],
                byte < item - swapped ? byte : 2 * item - swapped - 1 - byte);
    }
    for (size_t n = 0; n < filters.size(); ++n) {
      if (!(mask >> n & 1)) chunk = Filtered(chunk, filters[n], item);
    }
    entries.push_back({number, int64_t(file.size()), int64_t(chunk.size()), mask});
    file.insert(file.end(), chunk.begin(), chunk.end());
  }
  const int64_t odd = input.Between(0, 2 * grid.total), how = input.Between(0, 4);
  if (odd < grid.total) {
    Entry& entry = entries[odd];
    if (how == 0) entries.erase(entries.begin() + odd);
    if (how == 1) entry.offset = (input.Flag() ? INT64_MAX : 99) - input.Between(0, 200);
    if (how == 2) entry.size = (input.Flag() ? INT64_MAX : 99) - input.Between(0, 200);
    if (how == 3) entry.mask = ~mask;
    if (how == 4) entry.offset = file.size(), entry.size = noise.size();
  }
  file.insert(file.end(), noise.begin(), noise.end());
  GridReader reader(grid, Readable(entries), {std::nullopt, Readable(file)});

  std::vector<WantedRow> wanted(input.Between(0, 4));
  for (size_t n = 0; n < wanted.size(); ++n)
    wanted[n] = {input.Between(0, shape[0] - 1), int64_t(n)};
  std::sort(wanted.begin(), wanted.end(), [](WantedRow a, WantedRow b) { return a.row < b.row; });
  const auto check_row = [&](const uint8_t* row, int64_t x) {
    for (int64_t at = 0; at < grid.row_bytes; ++at) {
      REQUIRE(row[at] == value(x, at / item / shape[2], at / item % shape[2], at % item));
    }
  };
  const bool keeps = input.Flag();
  const int64_t cut = input.Between(1, grid.per_slab);
  Buffer out(wanted.size() * grid.row_bytes);
  for (int64_t slab = 0; slab < grid.counts[0]; ++slab) {
    const int64_t top = slab * steps[0], rows = keeps * std::min(steps[0], shape[0] - top);
    Buffer kept(rows * grid.row_bytes);
    const auto read = [&](int64_t first, int64_t end) {
      return first == end ||
             reader.ReadSlab(slab, first, end, Readable(wanted), Writable(out), Writable(kept));
    };
    const bool is_sound = read(0, cut) && read(cut, grid.per_slab);
    if (odd / grid.per_slab == slab) {
      REQUIRE(how != 0 || !is_sound);
      continue;
    }
    REQUIRE(is_sound);
    for (int64_t row = 0; row < rows; ++row) check_row(&kept[row * grid.row_bytes], top + row);
    for (const auto& [row, place] : wanted) {
      if (row / steps[0] == slab) check_row(&out[place * grid.row_bytes], row);
    }
  }

  Shape start(3), sizes(3);
  for (size_t n = 0; n < 3; ++n) {
    start[n] = input.Between(0, shape[n] - 1), sizes[n] = input.Between(1, shape[n] - start[n]);
  }
  // The box is in Fortran's order.
  Buffer values(sizes[0] * sizes[1] * sizes[2] * item), kept(keeps * grid.chunk_bytes);
  const Box box{values.data(), start, sizes, {item, item * sizes[0], item * sizes[0] * sizes[1]}};
  for (int64_t number = 0; number < grid.total; ++number) {
    REQUIRE(reader.ReadChunk(number, box, Writable(kept)) || number == odd);
  }
  for (size_t at = 0; at < values.size(); ++at) {
    const int64_t n = at / item, x = start[0] + n % sizes[0],
                  y = start[1] + n / sizes[0] % sizes[1];
    const int64_t z = start[2] + n / sizes[0] / sizes[1];
    REQUIRE(number_of(x, y, z) == odd || values[at] == value(x, y, z, at % item));
  }
}

// Sizes are taken from the headers, so that the walks get past them.
void CheckFrames(Bytes packed, Input& input) {
  uint64_t size = 0;
  for (size_t at = 0; at < 8 && at < packed.size(); ++at) size = size << 8 | packed[at];
  // No byte of LZ4 makes more than 255.
  if (IsLz4Chunk(packed, size)) REQUIRE(size <= 255 * packed.size());
  const uint64_t item_size = input.Between(0, 9);
  if (IsBitshuffleChunk(packed, size, item_size, false)) REQUIRE(size <= 255 * packed.size());
  IsBitshuffleChunk(packed, size, item_size, true);
  size = packed.size() > 5 ? packed[5] : 0;
  if (IsZstdChunk(packed, size)) REQUIRE(!IsZstdChunk(packed.subspan(0, packed.size() - 1), size));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  CheckUnshuffle(input.bytes(), input);
  CheckRows(input.bytes(), input);
  Input again(data, size);
  CheckBricks(again);
  Input anew(data, size);
  CheckGrid(anew.bytes(), anew);
  CheckFrames({data, size}, input);
  // No code of three bytes makes more than 264.
  REQUIRE(LzfSize({data, size}) <= 88 * static_cast<int64_t>(size));
  return 0;
}
