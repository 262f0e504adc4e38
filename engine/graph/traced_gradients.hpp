// Var::grad() while a function is traced. A graph has no state in which to keep an accumulated gradient, so a trace may
// neither read one from outside nor leave one behind.
#pragma once

#include <unordered_map>

#include "op/var_access.hpp"

namespace spool::detail {

class TracedGradients {
 public:
  TracedGradients() = default;
  TracedGradients(const TracedGradients&) = delete;
  TracedGradients& operator=(const TracedGradients&) = delete;
  /// Clears the gradients of a trace that failed before finish().
  ~TracedGradients();

  /// Whether the trace may add to the parameter's gradient. It may not if that was accumulated outside the trace.
  bool claim(const Var& parameter);
  /// Throws if the parameter's gradient is from outside.
  void read(const Var& parameter);
  /// Throws if the trace computed gradients and read none. Unread ones, as of frozen parameters, become unreadable.
  void finish();

 private:
  std::unordered_map<ParameterCell*, Var> claimed_;
  bool read_any_ = false;
};

/// Adds to Var::grad(). The engine has no arithmetic, so the caller supplies `add`.
void accumulate_gradient(const Var& parameter, const Var& gradient, Var (*add)(const Var&, const Var&));

}  // namespace spool::detail
