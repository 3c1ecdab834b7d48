#include "runtime/heaps.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace feedline::runtime {
namespace {

size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

size_t PageFaults() {
  rusage usage{};
#if defined(__GLIBC__)
  getrusage(RUSAGE_THREAD, &usage);
#endif
  return static_cast<size_t>(usage.ru_minflt);
}

thread_local size_t faults_at_trim = 0;

}  // namespace

size_t ResidentBytes() {
  size_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * PageSize();
}

void TrimHeaps() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

size_t TouchedBytes() { return (PageFaults() - faults_at_trim) * PageSize(); }

// Only malloc knows where the free memory lies, so this asks for it, and drops the pages.
void TrimOwnHeap() {
  constexpr size_t kBlock = 1 << 20;
  std::array<void*, 64> blocks{};
  const size_t count = std::min(TouchedBytes() / kBlock + 1, blocks.size()), page = PageSize();
  for (size_t i = 0; i < count && (blocks[i] = std::malloc(kBlock)) != nullptr; ++i) {
    const uintptr_t first_page = (reinterpret_cast<uintptr_t>(blocks[i]) + page - 1) / page * page;
    madvise(reinterpret_cast<void*>(first_page), kBlock - page, MADV_DONTNEED);
  }
  for (void* block : blocks) std::free(block);
  faults_at_trim = PageFaults();
}

}  // namespace feedline::runtime
