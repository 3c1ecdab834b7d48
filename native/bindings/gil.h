#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>

namespace feedline {

// How many seconds threads have lately waited for the GIL after native work. The caller holds it.
//
// The extensions share no symbols, so they find the one value through the interpreter.
inline std::atomic<double>& GilWait() {
  using Seconds = std::atomic<double>;
  static Seconds own{0};
  static std::atomic<Seconds*> shared{nullptr};
  if (Seconds* const known = shared.load()) return *known;
  const nanobind::error_scope earlier_error;
  const auto name = nanobind::steal(PyUnicode_FromString("feedline.gil_wait"));
  const auto offer = nanobind::steal(PyCapsule_New(&own, nullptr, nullptr));
  PyObject* const table = PyInterpreterState_GetDict(PyInterpreterState_Get());
  PyObject* const first =
      table && name && offer ? PyDict_SetDefault(table, name.ptr(), offer.ptr()) : nullptr;
  shared = first ? static_cast<Seconds*>(PyCapsule_GetPointer(first, nullptr)) : &own;
  return *shared;
}

// Releases the GIL for a scope.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown, by unwinding its
// stack. Through a destructor that would abort the process, so the thread sleeps here instead.
class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  // For brief work. It keeps the GIL if getting it back would take much longer than the work.
  explicit GilReleased(double expected_seconds)
      : state_(expected_seconds > kBriefSeconds + GilWait() / 8 ? PyEval_SaveThread() : nullptr) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

  ~GilReleased() {
    if (!state_) return;
    const auto asked = Clock::now();
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
    if (Seconds(asked - released_).count() < kTellingSeconds) return;
    const double wait = std::min(Seconds(Clock::now() - asked).count(), kLongestWait);
    std::atomic<double>& mean = GilWait();
    mean = mean + (wait - mean) / 8;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  static constexpr double kBriefSeconds = 5e-6;
  // After a shorter time, a waiting thread may not have woken up to take the GIL.
  static constexpr double kTellingSeconds = 1e-4;
  // One long pause, such as a collection of garbage, says little about the next wait.
  static constexpr double kLongestWait = 0.02;

  PyThreadState* const state_;
  const Clock::time_point released_ = Clock::now();
};

}  // namespace feedline
