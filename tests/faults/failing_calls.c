// Preloaded into a process, this makes chosen system calls fail for the files under one folder.
// Native code and HDF5 read past Python, so nothing higher up would reach them.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kOpen = 1, kLookUp = 2, kRead = 4, kWrite = 8 };

// The test sets these. Calls of `kinds` are counted, and those from `first` to `last` fail.
char folder[4096];
atomic_int kinds, number, first, last, calls;

static int fails(int kind, const char* path) {
  if (!(kinds & kind) || strncmp(path, folder, strlen(folder))) return 0;
  const int call = calls++;
  if (call < first || call > last) return 0;
  errno = number;
  return 1;
}

static int fails_at(int kind, int fd) {
  char link[40], path[4096] = "";
  if (!(kinds & kind)) return 0;
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && fails(kind, path);
}

#define FAILING(type, name, parameters, arguments, failed, result) \
  type name parameters {                                           \
    static type(*_Atomic real) parameters;                         \
    if (!real) real = dlsym(RTLD_NEXT, #name);                     \
    return failed ? result : real arguments;                       \
  }

#define OPEN(name)                                                       \
  int name(const char* path, int flags, ...) {                           \
    va_list rest;                                                        \
    va_start(rest, flags);                                               \
    const int mode = va_arg(rest, int);                                  \
    va_end(rest);                                                        \
    const int kind = flags & O_CREAT ? kOpen | kWrite : kOpen;           \
    return fails(kind, path) ? -1 : openat(AT_FDCWD, path, flags, mode); \
  }

#define READ(name, parameters, arguments) \
  FAILING(ssize_t, name, parameters, arguments, fails_at(kRead, fd), -1)
#define WRITE(name, parameters, arguments) \
  FAILING(ssize_t, name, parameters, arguments, fails_at(kWrite, fd), -1)
#define LOOK_UP(name, type) \
  FAILING(int, name, (const char* path, type* out), (path, out), fails(kLookUp, path), -1)

OPEN(open)
OPEN(open64)
FAILING(DIR*, opendir, (const char* path), (path), fails(kOpen, path), NULL)
FAILING(struct dirent64*, readdir64, (DIR * dir), (dir), fails_at(kRead, dirfd(dir)), NULL)
LOOK_UP(stat, struct stat)
LOOK_UP(stat64, struct stat64)
LOOK_UP(lstat, struct stat)
LOOK_UP(lstat64, struct stat64)
FAILING(int, fstat, (int fd, struct stat* out), (fd, out), fails_at(kRead, fd), -1)
FAILING(int, fstat64, (int fd, struct stat64* out), (fd, out), fails_at(kRead, fd), -1)
READ(read, (int fd, void* out, size_t size), (fd, out, size))
READ(pread, (int fd, void* out, size_t size, off_t at), (fd, out, size, at))
READ(pread64, (int fd, void* out, size_t size, off64_t at), (fd, out, size, at))
WRITE(write, (int fd, const void* data, size_t size), (fd, data, size))
WRITE(pwrite, (int fd, const void* data, size_t size, off_t at), (fd, data, size, at))
WRITE(pwrite64, (int fd, const void* data, size_t size, off64_t at), (fd, data, size, at))
