#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace feedline {

// Releases the GIL for a scope.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown, by unwinding its
// stack. Through a destructor that would abort the process, so the thread sleeps here instead.
class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

  ~GilReleased() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* const state_;
};

}  // namespace feedline
