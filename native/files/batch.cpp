#include "files/batch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>

namespace feedline::files {
namespace {

class OpenFile {
 public:
  // Without O_NONBLOCK, a pipe would wait for a writer.
  explicit OpenFile(const char* path)
      : fd_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {}
  ~OpenFile() {
    if (fd_ >= 0) close(fd_);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  bool Stat(struct stat& status) const { return fd_ >= 0 && fstat(fd_, &status) == 0; }

  // Whether the file has exactly `size` bytes. `out` has room for one more, so that the read which
  // brings the last byte also shows that it is the last.
  bool ReadAll(uint8_t* out, size_t size) const {
    size_t done = 0;
    ssize_t count;
    do {
      count = read(fd_, out + done, size + 1 - done);
      if (count < 0) return false;
      done += count;
    } while (count > 0 && done < size);
    return done == size;
  }

 private:
  const int fd_;
};

}  // namespace

FileBatch::FileBatch(std::string folder, Strings names, Span<const int64_t> indices,
                     int64_t largest_file, Span<int64_t> starts, Span<int64_t> ends)
    : folder_(std::move(folder)),
      names_(names),
      indices_(indices),
      largest_file_(largest_file),
      starts_(starts),
      ends_(ends),
      states_(indices.size(), State::kNew) {
  if (starts.size() != indices.size() || ends.size() != indices.size()) {
    throw std::invalid_argument("lengths differ");
  }
  std::fill(starts.begin(), starts.end(), 0);
  std::fill(ends.begin(), ends.end(), 0);
}

void FileBatch::MoveTo(Span<uint8_t> buffer) {
  if (buffer.size() < used_) throw std::invalid_argument("the buffer is too small");
  std::copy_n(buffer_.data(), used(), buffer.data());
  buffer_ = buffer;
  lacking_ = 0;
  std::replace(states_.begin(), states_.end(), State::kWaiting, State::kMeasured);
}

size_t FileBatch::NextRound() {
  round_.clear();
  for (size_t row = 0; row < states_.size(); ++row) {
    if (states_[row] == State::kNew || states_[row] == State::kMeasured) round_.push_back(row);
  }
  visited_ = 0;
  nanoseconds_ = 0;
  return round_.size();
}

void FileBatch::Read(size_t start, size_t stop, double seconds) {
  if (start > stop || stop > round_.size()) throw std::out_of_range("the round is not so long");
  const auto began = std::chrono::steady_clock::now();
  std::chrono::nanoseconds taken{0};
  std::string path;
  size_t next = start;
  while (next < stop && taken.count() <= seconds * 1e9) {
    const size_t row = round_[next++];
    if (indices_[row] < 0) {
      states_[row] = State::kRefused;
      continue;
    }
    const std::string_view name = names_.At(indices_[row]);
    path.assign(folder_, 0, name.substr(0, 1) == "/" ? 0 : folder_.size()).append(name);
    const bool has_null = path.find('\0') != std::string::npos;
    states_[row] = has_null ? State::kRefused : ReadFile(path.c_str(), row);
    taken = std::chrono::steady_clock::now() - began;
  }
  visited_ += next - start;
  nanoseconds_ += taken.count();
}

FileBatch::State FileBatch::ReadFile(const char* path, size_t row) {
  struct stat status;
  const auto suits = [&] {
    return S_ISREG(status.st_mode) && status.st_size >= 0 && status.st_size <= largest_file_;
  };
  const auto wait = [&] {
    if (states_[row] == State::kMeasured) return State::kRefused;
    lacking_ += status.st_size + 1;
    return State::kWaiting;
  };
  if (buffer_.empty()) return stat(path, &status) == 0 && suits() ? wait() : State::kRefused;
  const OpenFile file(path);
  if (!file.Stat(status) || !suits()) return State::kRefused;
  const size_t size = status.st_size;
  size_t start = used_;
  do {
    if (size >= buffer_.size() - start) return wait();
  } while (!used_.compare_exchange_weak(start, start + size + 1));
  if (!file.ReadAll(buffer_.data() + start, size)) return State::kRefused;
  starts_[row] = start;
  ends_[row] = start + size;
  return State::kRead;
}

double FileBatch::SecondsForFile() const {
  return nanoseconds_ * 1e-9 / std::max<size_t>(visited_, 1);
}

std::vector<size_t> FileBatch::Refused() const {
  std::vector<size_t> rows;
  for (size_t row = 0; row < states_.size(); ++row) {
    if (states_[row] != State::kRead) rows.push_back(row);
  }
  return rows;
}

}  // namespace feedline::files
