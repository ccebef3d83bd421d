// Names the last kernel when the process crashes. Python's own handler prints the stack, and then passes the signal on.
#pragma once
#include <signal.h>
#include <unistd.h>

#include <cstring>
#include <initializer_list>

namespace opgate {

// Each witness defines this. It may only read memory, and gives an empty text before the first kernel.
const char* LastKernel();

inline int crash_log = -1;

inline void OnCrash(int number) {
  const char* kernel = LastKernel();
  if (*kernel) {
    for (const char* text : {"\nopgate: last kernel: ", kernel, "\n"}) (void)!write(crash_log, text, strlen(text));
  }
  raise(number);
}

inline void NameCrashes(int log) {
  crash_log = log;
  struct sigaction action = {};
  action.sa_handler = OnCrash;
  action.sa_flags = SA_RESETHAND | SA_NODEFER | SA_ONSTACK;
  for (int number : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL}) sigaction(number, &action, nullptr);
}

}  // namespace opgate
