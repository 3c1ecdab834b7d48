#include "runtime/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>

// Only glibc unwinds the stack in pthread_exit.
#if defined(__GLIBC__)

// glibc exports these, but its headers now use another mechanism, whose handlers run too late.
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);

namespace feedline::runtime {
namespace {

void SleepForEver(void*) {
  for (;;) pause();
}

class ExitHandler {
 public:
  ExitHandler() { _pthread_cleanup_push(buffer_.get(), SleepForEver, nullptr); }
  ~ExitHandler() { _pthread_cleanup_pop(buffer_.get(), 0); }

 private:
  // A handler runs once the unwinder has passed its buffer. One that is not on the stack counts
  // as passed from the start, so it runs before any destructor.
  const std::unique_ptr<_pthread_cleanup_buffer> buffer_{new _pthread_cleanup_buffer};
};

}  // namespace

void CallWithoutUnwinding(const std::function<void()>& body) {
  const ExitHandler handler;
  body();
}

}  // namespace feedline::runtime

#else

void feedline::runtime::CallWithoutUnwinding(const std::function<void()>& body) { body(); }

#endif
