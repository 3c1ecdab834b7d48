// Reading many files into a buffer of any size. Each row must hold its file, or be refused.
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "files/batch.h"
#include "fuzz/input.h"

using namespace feedline;
using namespace feedline::files;

namespace {

constexpr size_t kSizes[] = {0, 1, 2, 7, 100, 5000};
constexpr int64_t kFiles = std::size(kSizes);

// Has the files of these sizes, and then names that lead to no file.
struct Folder {
  Folder() {
    REQUIRE(mkdtemp(path.data()) != nullptr);
    path += "/";
    for (int64_t n = 0; n < kFiles; ++n) {
      std::ofstream(path + std::to_string(n)) << std::string(kSizes[n], 'a' + n);
      Add((n % 2 ? path : "") + std::to_string(n));
    }
    REQUIRE(mkfifo((path + "pipe").c_str(), 0600) == 0);
    for (const char* name : {"pipe", "missing", "", "."}) Add(name);
    Add({"1\0", 2});
    Add(std::string(5000, 'x'));
  }
  ~Folder() { std::filesystem::remove_all(path); }

  void Add(const std::string& name) {
    joined.insert(joined.end(), name.begin(), name.end());
    bounds.push_back(joined.size());
  }

  std::string path = std::filesystem::temp_directory_path() / "filesXXXXXX";
  Buffer joined;
  std::vector<int64_t> bounds{0};
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Folder folder;
  Input input(data, size, size);
  const Strings names{Readable(folder.joined), Readable(folder.bounds)};
  const size_t rows = input.Between(0, 20), largest = input.Flag() ? 5000 : 99;
  Buffer first(input.Between(0, input.Flag() ? 12 : 12000));
  std::vector<int64_t> indices(rows), starts(rows), ends(rows);
  for (int64_t& index : indices) index = input.Between(-1, folder.bounds.size() - 2);

  FileBatch batch(folder.path, names, Readable(indices), largest, Writable(starts), Writable(ends));
  const auto read_into = [&](Buffer& buffer) {
    batch.MoveTo(Writable(buffer));
    while (const size_t count = batch.NextRound()) {
      batch.Read(input.Between(0, count - 1), count, input.Flag() ? 1 : 0);
    }
  };
  read_into(first);
  Buffer second(batch.used() + batch.lacking());
  read_into(second);
  std::vector<size_t> refused;
  for (size_t row = 0; row < rows; ++row) {
    const int64_t index = indices[row];
    const bool is_read = 0 <= index && index < kFiles && kSizes[index] <= largest;
    if (!is_read) refused.push_back(row);
    REQUIRE(Buffer(second.begin() + starts[row], second.begin() + ends[row]) ==
            Buffer(is_read ? kSizes[index] : 0, 'a' + index));
  }
  REQUIRE(batch.Refused() == refused);

  for (int64_t& index : indices) index = std::abs(index);
  Buffer packed(Measure(names, Readable(indices), Writable(starts), Writable(ends)));
  Pack(names, Readable(indices), Writable(packed));
  for (size_t row = 0; row < rows; ++row) {
    REQUIRE(std::string(packed.begin() + starts[row], packed.begin() + ends[row]) ==
            names.At(indices[row]));
  }
  return 0;
}
