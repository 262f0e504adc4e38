// The state that a thread carries between operators.
#pragma once

#include <memory>
#include <spool/operand.hpp>
#include <string>

#include "op/kernel.hpp"

namespace spool::detail {

class CaptureLog;
class Interpreter;

/// The user's operator that some work stems from. It follows a node through differentiation, lowering and fusion.
struct Origin {
  const OpDef* op = nullptr;
  /// The index in the user's graph, or -1.
  std::int64_t node = -1;
  /// The name of that node's first output.
  std::string output;
  Site site;
  /// Whether the operator is the first since that line. A later one may come from a layer or an optimiser.
  bool at_site = false;
};
using OriginPtr = std::shared_ptr<const Origin>;

/// `muted` is within an operator or rule that is checked as a whole.
enum class Checking : std::uint8_t { off, on, muted };

struct Context {
  /// The innermost interpreter that is not suspended. Null means that operators run.
  Interpreter* top;
  /// The graph node being applied or differentiated.
  const OriginPtr* origin;
  /// The outermost composite being lowered.
  const OpDef* composite;
  /// The user's line that last applied an operator.
  Site site;
  /// True until an operator has been traced or checked under that line.
  bool at_site;
  Checking checking;
  /// The ambient device, or the CPU for none: see device/placement.hpp.
  Device device;
  /// This thread's number, or 0 until this_thread() has been called.
  std::uint32_t thread;
  /// How many interpreters this thread has, suspended ones included.
  int interpreters;
  /// How many UsesInterpreters scopes are open.
  int depth;
  /// Where reads are noted while compile(f) traces `f`.
  CaptureLog* captures;
};

extern constinit thread_local Context context;

/// A number for the calling thread that no other has had. It is neither 0 nor kUnknownThread.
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

/// The build renames the library's own files to "<spool>/…", so that only the user's lines count.
inline void note_site(Site site) {
  if (!site.file || site.file[0] == '<') return;
  context.site = site;
  context.at_site = true;
}

/// The origin of an application of `op` now. `node` is its index, if no graph node is being applied.
OriginPtr current_origin(const OpDef& op, std::int64_t node = -1);

/// For example `Max (node 12, "hidden")`.
std::string describe(const Origin& origin);
std::string describe_place(const OpDef& op);

/// The reason alone.
std::string describe(const Fault& fault);

}  // namespace spool::detail
