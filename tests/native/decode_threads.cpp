// Reads, parses and decodes one batch on several threads at once, as the engine's pool does.
// Usage: decode_threads JPEG...
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <thread>

#include "encode/example.h"
#include "image/jpeg.h"
#include "image/markers.h"
#include "native/checks.h"
#include "records/framing.h"
#include "records/shards.h"

using namespace feedline;
using namespace feedline::records;

namespace {

constexpr int64_t kSide = 16, kImageBytes = kSide * kSide * 3;

// Writes a record for each file, and gives their index.
ShardIndex WriteShard(int fd, Span<char*> paths) {
  ShardIndex index;
  for (const char* path : paths) {
    std::ifstream file(path, std::ios::binary);
    const Buffer jpeg(std::istreambuf_iterator<char>(file), {}), key{'a'};
    encode::Example example;
    example.features.emplace_back(Readable(key),
                                  encode::Feature(encode::Kind::kBytes, {Readable(jpeg)}));
    Buffer record(example.size() + kFraming);
    example.Write(Writable(record).subspan(kHeader, example.size()));
    encode::Frame(Writable(record));
    index.starts.push_back(lseek(fd, 0, SEEK_CUR));
    index.sizes.push_back(example.size());
    REQUIRE(write(fd, record.data(), record.size()) == static_cast<ssize_t>(record.size()));
  }
  return index;
}

// By path, so that the threads race to open the file and to keep it.
std::shared_ptr<File> ByPath(int fd) {
  struct stat status;
  REQUIRE(fstat(fd, &status) == 0);
  const Stamp stamp{status.st_size, status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
  return std::make_shared<File>("/proc/self/fd/" + std::to_string(fd), stamp, true);
}

void Decode(Bytes jpeg, uint8_t* out) {
  using namespace image;
  const JpegHeader header = ReadJpegHeader(jpeg);
  const Axis y{0, header.height, 2 * kSide, 8, kSide}, x{0, header.width, 2 * kSide, 8, kSide};
  const Format format{Filter::kAntialias, Sample::kUint8, 1, 3, false, {}, {}};
  RenderJpeg(jpeg, {false, true, false, true}, {y, x, false, kSide, kSide, 1, 1, 0, 0}, format,
             out);
}

Buffer ReadBatch(const Shards& shards, size_t records, size_t threads) {
  const size_t rows = 4 * records;
  std::vector<int64_t> indices(rows), starts(rows), ends(rows), from(rows), to(rows), counts(rows);
  for (size_t row = 0; row < rows; ++row) indices[row] = row * 7 % records;
  Buffer buffer(shards.LayOut(Readable(indices), Writable(starts), Writable(ends)));
  Buffer status(rows), marks(rows), pixels(rows * kImageBytes);
  Column column;
  column.key = "a";
  column.mode = Mode::kString;
  const Schema schema({column}, true);
  const Batch batch{
      &schema, rows, {{marks.data(), nullptr, {from.data(), to.data(), counts.data()}}}};
  const Destination destination{Writable(buffer), Readable(starts), Writable(status), &batch};
  std::vector<std::thread> pool;
  for (size_t first = 0; first < threads; ++first) {
    std::vector<int64_t> share;
    for (size_t row = first; row < rows; row += threads) share.push_back(row);
    pool.emplace_back([&, share] {
      REQUIRE(Fetch(shards.Plan(Readable(indices), Readable(share), {}), destination) == 0);
      for (const int64_t row : share) {
        REQUIRE(status[row] == kSound && marks[row] == kTaken);
        Decode({&buffer[from[row]], size_t(to[row] - from[row])}, &pixels[row * kImageBytes]);
      }
    });
  }
  for (std::thread& thread : pool) thread.join();
  return pixels;
}

// Threads race to map a file, while another sets its index and replaces the File.
void ReadMapped() {
  constexpr int64_t kRecords = 4096, kSize = 32, kStep = 16;
  const int fd = fileno(std::tmpfile());
  ShardIndex index;
  for (int64_t n = 0; n < kRecords; ++n) {
    Buffer record(kFraming + kSize, n % 251);
    encode::Frame(Writable(record));
    REQUIRE(write(fd, record.data(), record.size()) == static_cast<ssize_t>(record.size()));
    index.starts.push_back(n * record.size());
    index.sizes.push_back(kSize);
  }
  Shards shards({0, kRecords}, UINT64_MAX);
  const auto attach = [&] {
    shards.SetIndex(0, index);
    shards.SetFile(0, ByPath(fd));
  };
  const auto read = [&] {
    std::vector<int64_t> rows, indices, starts(kRecords / kStep), ends(starts);
    for (int64_t n = 0; n < kRecords; n += kStep) rows.push_back(n / kStep), indices.push_back(n);
    Buffer buffer(shards.LayOut(Readable(indices), Writable(starts), Writable(ends)));
    Buffer status(rows.size());
    const Request request = shards.Plan(Readable(indices), Readable(rows), {});
    request.pace->slow = false;
    request.pace->quick_reads = 1 << 20;  // The sanitizer makes reads too slow to get there.
    REQUIRE(Fetch(request, {Writable(buffer), Readable(starts), Writable(status)}) == 0);
    for (const int64_t row : rows) {
      REQUIRE(status[row] == kSound && buffer[starts[row]] == indices[row] % 251);
    }
  };
  attach();
  std::vector<std::thread> pool;
  for (int number = 0; number < 4; ++number) {
    pool.emplace_back([&, number] {
      for (int round = 0; round < 40; ++round) number || round % 4 ? read() : attach();
    });
  }
  for (std::thread& thread : pool) thread.join();
}

}  // namespace

int main(int count, char** arguments) {
  REQUIRE(count > 1);
  const int fd = fileno(std::tmpfile());
  const ShardIndex index = WriteShard(fd, {arguments + 1, size_t(count - 1)});
  Shards shards({0, count - 1});
  shards.SetIndex(0, index);
  shards.SetFile(0, ByPath(fd));
  const Buffer together = ReadBatch(shards, count - 1, 4);
  REQUIRE(together == ReadBatch(shards, count - 1, 1));
  ReadMapped();
}
