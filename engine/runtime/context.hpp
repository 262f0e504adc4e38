// The state that a thread carries between operators. It is one struct, so that a call finds it all with one
// thread-local lookup. The folders above define what its pointers point to.
#pragma once

#include <memory>
#include <spool/operand.hpp>

namespace spool::detail {

class CaptureLog;
class Interpreter;
struct OpDef;
struct Origin;

/// The state of FiniteCheck. It is `muted` inside an operator or rule whose final result will be checked.
enum class Checking : std::uint8_t { off, on, muted };

struct Context {
  /// The innermost interpreter that is not suspended. Null means that operators run.
  Interpreter* top;
  /// The graph node being applied or differentiated.
  const std::shared_ptr<const Origin>* origin;
  /// The outermost composite being lowered.
  const OpDef* composite;
  /// The user's line that last applied an operator.
  Site site;
  /// True until an operator has been traced or checked under that line.
  bool at_site;
  /// False if the next node that is traced starts an expression: see graph/node_order.hpp.
  bool in_expression;
  Checking checking;
  /// The ambient device, or the CPU for none: see dispatch/placement.hpp.
  Device device;
  /// This thread's number, or 0 until this_thread() has been called.
  std::uint32_t thread;
  /// How many interpreters this thread has, suspended ones included.
  int interpreters;
  /// How many InterpreterStackGuard scopes are open.
  int depth;
  /// The log of the tensors that `f` reads while compile(f) traces it, or null.
  CaptureLog* captures;
};

extern constinit thread_local Context context;

/// A unique id for the calling thread, which is never reused. It is neither 0 nor kUnknownThread.
std::uint32_t this_thread();
inline constexpr std::uint32_t kUnknownThread = 1;

/// Sets a variable for a scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value) : variable_(variable), old_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = old_; }

 private:
  T& variable_;
  T old_;
};

/// Records the source line that is applying an operator. It skips the library's own files, which the build renames to
/// "<spool>/…".
inline void note_site(Site site) {
  if (!site.file || site.file[0] == '<') return;
  context.site = site;
  context.at_site = true;
  context.in_expression = false;
}

}  // namespace spool::detail
