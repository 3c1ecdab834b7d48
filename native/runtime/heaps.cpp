#include "runtime/heaps.h"

#include <unistd.h>

#include <fstream>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace feedline::runtime {

size_t ResidentBytes() {
  size_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

void TrimHeaps() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

}  // namespace feedline::runtime
