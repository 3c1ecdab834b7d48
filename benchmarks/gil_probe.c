// Samples the process's CPU time, and counts the samples whose thread holds the GIL.
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

extern int PyGILState_Check(void);

static atomic_long with_gil, all;

static void sample(int number) {
  (void)number;
  all += 1;
  with_gil += PyGILState_Check();
}

static void sample_every(int microseconds) {
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_PROF, &timer, 0);
}

void start(void) {
  const struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
  with_gil = all = 0;
  sigaction(SIGPROF, &action, 0);
  sample_every(1000);
}

double stop(void) {
  sample_every(0);
  return (double)with_gil / all;
}
