#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace feedline::nufft {

// Threads that live for one call, so that none is left over to go missing in a fork.
class Team {
 public:
  using Task = std::function<void(size_t item, size_t worker)>;

  // The caller is worker 0. If the system refuses a thread, the others do its share.
  explicit Team(size_t workers);
  ~Team();

  // Runs `task`, which must not throw, for each item below `count`, and waits for them all.
  // The caller takes the first items and the others the last, so that two threads meet the same
  // data in each stage.
  void Run(size_t count, const Task& task);

 private:
  void Serve(size_t worker);
  void Work(size_t worker, std::unique_lock<std::mutex>& lock);
  template <typename Ready>
  void Await(std::unique_lock<std::mutex>& lock, Ready ready);

  std::mutex mutex_;
  std::condition_variable changed_;
  const Task* task_ = nullptr;
  // Changed under the mutex, and atomic so that a spinning thread can watch them without it.
  std::atomic<size_t> unclaimed_{0}, unfinished_{0};
  std::atomic<bool> closing_{false};
  size_t first_unclaimed_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace feedline::nufft
