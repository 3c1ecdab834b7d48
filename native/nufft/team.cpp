#include "nufft/team.h"

#include <chrono>
#include <exception>

#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#endif

namespace feedline::nufft {
namespace {

// Linux often queues a new thread behind its maker until the next tick, milliseconds later, though
// another core is idle. Barring it from this core for a moment moves it at once.
void SendElsewhere([[maybe_unused]] std::thread& thread) {
#if defined(__linux__)
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) == 0) {
    pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
  }
#endif
}

}  // namespace

Team::Team(size_t workers) {
  try {
    for (size_t worker = 1; worker < workers; ++worker) {
      SendElsewhere(threads_.emplace_back(&Team::Serve, this, worker));
    }
  } catch (const std::exception&) {
    // Out of threads or memory: go on with those that started.
  }
}

Team::~Team() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

// Stages follow each other within microseconds, sooner than a sleeping thread would wake.
template <typename Ready>
void Team::Await(std::unique_lock<std::mutex>& lock, Ready ready) {
  if (ready()) return;
  lock.unlock();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  lock.lock();
  changed_.wait(lock, ready);
}

void Team::Run(size_t count, const Task& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  first_unclaimed_ = 0;
  unclaimed_ = unfinished_ = count;
  changed_.notify_all();
  Work(0, lock);
  Await(lock, [this] { return unfinished_ == 0; });
}

void Team::Serve(size_t worker) {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    Work(worker, lock);
    Await(lock, [this] { return closing_ || unclaimed_ > 0; });
  }
}

void Team::Work(size_t worker, std::unique_lock<std::mutex>& lock) {
  while (unclaimed_ > 0) {
    --unclaimed_;
    const size_t item = worker == 0 ? first_unclaimed_++ : first_unclaimed_ + unclaimed_;
    const Task& task = *task_;
    lock.unlock();
    task(item, worker);
    lock.lock();
    if (--unfinished_ == 0) changed_.notify_all();
  }
}

}  // namespace feedline::nufft
