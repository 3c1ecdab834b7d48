// Preloaded into a process, this makes every read of a file under SLOW_FOLDER wait first, as on a
// network file system. Advice to the kernel gains nothing: the wait is paid even for cached pages.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

atomic_int delay_microseconds;  // set by the benchmark
atomic_int delayed_reads, most_in_flight;
static atomic_int in_flight;

static void wait_for_network(int fd) {
  const char* folder = getenv("SLOW_FOLDER");
  char link[40], path[4096];
  if (!delay_microseconds || !folder) return;
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  const size_t length = strlen(folder);
  if (readlink(link, path, sizeof path) < (ssize_t)length || memcmp(path, folder, length)) return;
  ++delayed_reads;
  const int now = ++in_flight;
  if (now > most_in_flight) most_in_flight = now;
  usleep(delay_microseconds);
  --in_flight;
}

#define DELAYED(name, parameters, arguments)   \
  ssize_t name parameters {                    \
    static ssize_t(*_Atomic real) parameters;  \
    if (!real) real = dlsym(RTLD_NEXT, #name); \
    wait_for_network(fd);                      \
    return real arguments;                     \
  }

DELAYED(read, (int fd, void* out, size_t size), (fd, out, size))
DELAYED(pread, (int fd, void* out, size_t size, off_t at), (fd, out, size, at))
DELAYED(pread64, (int fd, void* out, size_t size, off64_t at), (fd, out, size, at))
