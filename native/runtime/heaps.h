// Giving back the memory that malloc keeps.
#pragma once

#include <cstddef>

namespace feedline::runtime {

// The bytes that the process has in memory, or 0 if that is not known.
size_t ResidentBytes();

// Returns the free pages in every thread's heap to the system, if the C library is glibc.
// It cannot reach the end of a heap, where up to 64 MiB may be free.
void TrimHeaps();

// The bytes of new memory that the calling thread has touched since it last trimmed its heap.
size_t TouchedBytes();

// Returns about that many free bytes of the calling thread's heap to the system, from its end too.
void TrimOwnHeap();

}  // namespace feedline::runtime
