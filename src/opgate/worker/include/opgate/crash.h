// Names the last kernel when the process crashes. Python's own handler prints the stack, and then passes the signal on.
#pragma once
#include <signal.h>
#include <unistd.h>

#include <cstring>
#include <initializer_list>

namespace opgate {

// Each witness defines this. It may only read memory, and gives an empty text before the first kernel.
const char* LastKernel();

// Each witness defines this too. It calls `WriteFrame` for each call that runs in this thread, the outermost first.
void WriteFrames();

inline int crash_log = -1;

// The parts make a text such as `flip (CPU, float32)`: the op, whose kernel it is, and the dtype last.
inline void WriteFrame(std::initializer_list<const char*> parts) {
  const auto put = [](const char* text) { (void)!write(crash_log, text, strlen(text)); };
  put("opgate: inside: ");
  for (const char* part : parts) put(part);
  put("\n");
}

inline void OnCrash(int number) {
  const char* kernel = LastKernel();
  if (*kernel) {
    for (const char* text : {"\nopgate: last kernel: ", kernel, "\n"}) (void)!write(crash_log, text, strlen(text));
    WriteFrames();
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
