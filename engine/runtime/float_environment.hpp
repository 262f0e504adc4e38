// A thread's rounding and flush-to-zero modes.
#pragma once

#include <cfenv>

namespace spool::detail {

class FloatEnvironment {
 public:
  void read_from_thread() {
    std::fegetenv(&standard_);
#ifdef __MINGW64__
    vector_control_ = __builtin_ia32_stmxcsr();
#endif
  }

  void apply_to_thread() const {
    std::fesetenv(&standard_);
#ifdef __MINGW64__
    __builtin_ia32_ldmxcsr(vector_control_);
#endif
  }

 private:
  std::fenv_t standard_{};
#ifdef __MINGW64__
  unsigned vector_control_ = 0;  // MinGW's fesetenv loses flush-to-zero.
#endif
};

}  // namespace spool::detail
