// Notes the kernel in which a live workload crashes. The signal then takes the course that it takes unwatched.
#pragma once
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include <cstring>
#include <string>
#include <utility>

namespace opgate {

// Lives as long as a watched call.
class RunningKernel {
 public:
  explicit RunningKernel(const std::string& op) : op_(op), outer_(std::exchange(innermost_, this)) {}
  RunningKernel(const RunningKernel&) = delete;
  ~RunningKernel() { innermost_ = outer_; }

  bool is_being_judged = false;

  // A crash within a kernel appends a line to `path`: the op, a space, and 1 if it was being judged or else 0.
  static void NoteCrashesIn(const char* path) {
    path_ = strdup(path);
    struct sigaction action = {};
    action.sa_sigaction = OnCrash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL}) sigaction(number, &action, &before_[number]);
  }

 private:
  static void OnCrash(int number, siginfo_t* info, void*) {
    sigaction(number, &before_[number], nullptr);
    if (const RunningKernel* kernel = innermost_) {
      const int log = open(path_, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
      (void)!write(log, kernel->op_.data(), kernel->op_.size());
      (void)!write(log, kernel->is_being_judged ? " 1\n" : " 0\n", 3);
      close(log);
    }
    if (info->si_code <= 0) raise(number);  // a faulting instruction runs again by itself
  }

  static inline thread_local const RunningKernel* innermost_ = nullptr;
  static inline const char* path_;
  static inline struct sigaction before_[NSIG];
  const std::string op_;
  const RunningKernel* const outer_;
};

}  // namespace opgate
