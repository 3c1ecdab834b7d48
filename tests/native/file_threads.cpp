// Threads read the files that the arguments name into one buffer, which proves too small.
#include <fstream>
#include <iterator>
#include <thread>

#include "files/batch.h"
#include "native/checks.h"

using namespace feedline;
using namespace feedline::files;

int main(int count, char** arguments) {
  constexpr size_t kThreads = 4, kRows = 400;
  REQUIRE(count > 1);
  Buffer joined;
  std::vector<int64_t> bounds{0}, indices(kRows), starts(kRows), ends(kRows);
  std::vector<Buffer> contents;
  for (const std::string& path : std::vector<std::string>(arguments + 1, arguments + count)) {
    joined.insert(joined.end(), path.begin(), path.end());
    bounds.push_back(joined.size());
    std::ifstream file(path, std::ios::binary);
    contents.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  for (size_t row = 0; row < kRows; ++row) indices[row] = row % contents.size();

  FileBatch batch("", {Readable(joined), Readable(bounds)}, Readable(indices), 1 << 30,
                  Writable(starts), Writable(ends));
  const auto read_into = [&](Buffer& buffer) {
    batch.MoveTo(Writable(buffer));
    while (const size_t files = batch.NextRound()) {
      std::vector<std::thread> threads;
      for (size_t n = 0; n < kThreads; ++n) {
        threads.emplace_back(&FileBatch::Read, &batch, files * n / kThreads,
                             files * (n + 1) / kThreads, 1.0);
      }
      for (std::thread& thread : threads) thread.join();
    }
  };
  Buffer first(kRows * contents[0].size() / 4);
  read_into(first);
  REQUIRE(batch.used() > 0 && batch.lacking() > 0);
  Buffer second(batch.used() + batch.lacking());
  read_into(second);
  for (size_t row = 0; row < kRows; ++row) {
    REQUIRE(Buffer(&second[starts[row]], &second[ends[row]]) == contents[indices[row]]);
  }
}
