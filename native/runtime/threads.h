// What happens to a thread that is still at work when the process ends.
#pragma once

#include <functional>

namespace feedline::runtime {

// Calls `body`. If that calls pthread_exit, the thread sleeps for ever in place of unwinding.
void CallWithoutUnwinding(const std::function<void()>& body);

}  // namespace feedline::runtime
