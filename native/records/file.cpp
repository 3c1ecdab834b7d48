#include "records/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace feedline::records {
namespace {

constexpr size_t kLargestRead = size_t{1} << 30;  // some systems refuse 2 GiB at once
constexpr rlim_t kMostKept = 16384;

std::atomic<rlim_t> files_kept{0};

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec);
}

}  // namespace

int Extent::Read(uint64_t offset, Span<uint8_t> out) const {
  if (memory) {
    if (offset > size || out.size() > size - offset) return ENODATA;
    std::copy_n(memory + offset, out.size(), out.data());
    return 0;
  }
  for (size_t done = 0; done < out.size();) {
    const size_t count = std::min(out.size() - done, kLargestRead);
    const ssize_t got = pread(fd, out.data() + done, count, base + offset + done);
    if (got == 0) return ENODATA;
    if (got < 0 && errno != EINTR) return errno;
    if (got > 0) done += got;
  }
  return 0;
}

void Extent::Advise([[maybe_unused]] uint64_t offset, [[maybe_unused]] uint64_t count) const {
#ifdef POSIX_FADV_WILLNEED
  posix_fadvise(fd, base + offset, count, POSIX_FADV_WILLNEED);
#endif
}

Descriptor::Descriptor(int fd) : fd_(fcntl(fd, F_DUPFD_CLOEXEC, 0)) {
  if (fd_ < 0) throw std::system_error(errno, std::generic_category());
}

Descriptor::~Descriptor() { close(fd_); }

File::File(std::string path, Stamp stamp, bool keep)
    : path_(std::move(path)), stamp_(stamp), quota_(keep ? kMostKept : 0) {}

File::File(std::shared_ptr<Descriptor> descriptor, uint64_t base, int64_t size)
    : stamp_{size}, descriptor_(std::move(descriptor)), base_(base) {}

File::~File() {
  delete mapping_.load();
  if (kept_ < 0) return;
  close(kept_);
  --files_kept;
}

OpenFile::OpenFile(File& file) : file_(file) {
  extent_ = {file.descriptor_ ? file.descriptor_->fd() : file.kept_.load(), file.base_,
             static_cast<uint64_t>(file.stamp_.size)};
  if (extent_.fd >= 0) return;
  do {
    // O_NONBLOCK means nothing to a regular file, and saves a hang if a pipe has taken its name.
    extent_.fd = open(file.path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  } while (extent_.fd < 0 && errno == EINTR);
  owned_ = extent_.fd >= 0;
  if (!owned_) error_ = errno;
  if (owned_ && files_kept < file.quota_) Keep();
}

OpenFile::~OpenFile() {
  if (owned_) close(extent_.fd);
}

// Under a shuffle every shard is as likely as the next, so those that came first simply stay.
void OpenFile::Keep() {
  rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  // Where there is room, leave the low numbers to libraries that still call select().
  const bool roomy = limit.rlim_cur >= 4 * FD_SETSIZE;
  file_.quota_ = std::min(limit.rlim_cur / (roomy ? 2 : 4), kMostKept);
  if (files_kept >= file_.quota_) return;
  const int fd = fcntl(extent_.fd, F_DUPFD_CLOEXEC, roomy ? FD_SETSIZE : 0);
  if (fd < 0) return;
  if (int none = -1; file_.kept_.compare_exchange_strong(none, fd)) {
    ++files_kept;
  } else {
    close(fd);
  }
}

const Mapping* OpenFile::Mapped(uint64_t limit) const {
  // A descriptor that was opened by name may be of another file than the one that is kept.
  if (extent_.fd != file_.kept_) return nullptr;
  const Mapping* known = file_.mapping_;
  if (known) return known;
  std::unique_ptr<Mapping> made = Mapping::Create(extent_.fd, extent_.size, limit);
  if (made && file_.mapping_.compare_exchange_strong(known, made.get())) return made.release();
  return known;
}

int OpenFile::Check() const {
  if (file_.descriptor_) return 0;
  struct stat now;
  if (fstat(extent_.fd, &now) != 0) return errno;
#ifdef __APPLE__
  const timespec modified = now.st_mtimespec, changed = now.st_ctimespec;
#else
  const timespec modified = now.st_mtim, changed = now.st_ctim;
#endif
  const Stamp& then = file_.stamp_;
  const bool same = now.st_size == then.size && Nanoseconds(modified) == then.modified &&
                    (then.changed < 0 || Nanoseconds(changed) == then.changed);
  return same ? 0 : ENODATA;
}

}  // namespace feedline::records
