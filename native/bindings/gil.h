#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>

namespace feedline {

inline double SteadySeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A moving average of how long threads wait for the GIL after native work.
class GilWaits {
 public:
  double Mean() const { return SteadySeconds() - noted_at_ < kValidSeconds ? mean_.load() : 0; }

  void Note(double seconds) {
    const double mean = Mean();
    mean_ = mean + (std::min(seconds, kLongestWait) - mean) / 8;
    noted_at_ = SteadySeconds();
  }

 private:
  static constexpr double kValidSeconds = 1;
  // One long pause, such as a collection of garbage, says little about the next wait.
  static constexpr double kLongestWait = 0.02;

  std::atomic<double> mean_{0}, noted_at_{0};
};

// The extensions share no symbols, so they find the one average through the interpreter. The caller
// holds the GIL.
inline GilWaits& SharedGilWaits() {
  static GilWaits own;
  static std::atomic<GilWaits*> shared{nullptr};
  if (GilWaits* const known = shared.load()) return *known;
  const nanobind::error_scope earlier_error;
  const auto name = nanobind::steal(PyUnicode_FromString("feedline.gil_wait"));
  const auto offer = nanobind::steal(PyCapsule_New(&own, nullptr, nullptr));
  PyObject* const table = PyInterpreterState_GetDict(PyInterpreterState_Get());
  PyObject* const first =
      table && name && offer ? PyDict_SetDefault(table, name.ptr(), offer.ptr()) : nullptr;
  shared = first ? static_cast<GilWaits*>(PyCapsule_GetPointer(first, nullptr)) : &own;
  return *shared;
}

inline double GilWait() { return SharedGilWaits().Mean(); }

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
    const double asked = SteadySeconds();
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
    if (asked - released_ >= kTellingSeconds) SharedGilWaits().Note(SteadySeconds() - asked);
  }

 private:
  static constexpr double kBriefSeconds = 5e-6;
  // After a shorter time, a waiting thread may not have woken up to take the GIL.
  static constexpr double kTellingSeconds = 1e-4;

  PyThreadState* const state_;
  const double released_ = SteadySeconds();
};

}  // namespace feedline
