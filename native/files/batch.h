// Reads many whole files into one buffer, without knowing their sizes in advance.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "files/strings.h"

namespace feedline::files {

// The work goes in rounds, whose slices threads may share. A file that finds no room is only
// measured, and waits until the caller has given a larger buffer.
//
// Anything but a regular file that reads as its size says is refused, without a reason. So is a
// negative index. The caller reads those files in its own way, and owns every error.
class FileBatch {
 public:
  // A file's path is `folder` and then its name, unless the name is absolute. Row i's bytes go
  // from `starts[i]` to `ends[i]` of the buffer, and both are 0 if it is refused.
  FileBatch(std::string folder, Strings names, Span<const int64_t> indices, int64_t largest_file,
            Span<int64_t> starts, Span<int64_t> ends);

  // Copies what has been read to `buffer`, and goes on there. A file that has been measured and
  // then finds no room again is refused.
  void MoveTo(Span<uint8_t> buffer);
  // Begins a round, and returns how many files it has.
  size_t NextRound();
  // Reads these files of the round. What is left after `seconds` is in the next round.
  void Read(size_t start, size_t stop, double seconds);

  // The bytes of the buffer that are in use, and those that the waiting files need beyond them.
  size_t used() const { return used_; }
  size_t lacking() const { return lacking_; }
  // How long a file has taken in this round, on average.
  double SecondsForFile() const;
  std::vector<size_t> Refused() const;

 private:
  enum class State : uint8_t { kNew, kWaiting, kMeasured, kRead, kRefused };

  State ReadFile(const char* path, size_t row);

  const std::string folder_;
  const Strings names_;
  const Span<const int64_t> indices_;
  const int64_t largest_file_;
  const Span<int64_t> starts_, ends_;
  Span<uint8_t> buffer_;
  std::vector<State> states_;
  std::vector<size_t> round_;
  std::atomic<size_t> used_{0}, lacking_{0}, visited_{0};
  std::atomic<int64_t> nanoseconds_{0};
};

}  // namespace feedline::files
