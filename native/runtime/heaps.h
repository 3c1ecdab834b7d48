// Giving back the memory that malloc keeps.
#pragma once

#include <cstddef>

namespace feedline::runtime {

// The bytes that the process has in memory, or 0 if that is not known.
size_t ResidentBytes();

// Returns the free pages in every thread's heap to the system, if the C library is glibc.
void TrimHeaps();

}  // namespace feedline::runtime
