// Signals that are sent to the process are for the host program to handle, so spool's threads block them.
#pragma once

#if __has_include(<pthread.h>) && !defined(_WIN32)
#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace spool::detail {

/// Blocks signals for a scope, so that a thread started in it inherits the mask. Faults and SIGPROF stay unblocked.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace spool::detail
#else
namespace spool::detail {
struct SignalsBlocked {
  SignalsBlocked() {}
};
}  // namespace spool::detail
#endif
