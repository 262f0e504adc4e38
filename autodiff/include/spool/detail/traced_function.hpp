// What a solver outside the library needs in order to compile a function once, and to notice when it changes.
#pragma once

#include <memory>
#include <spool/function.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

class TraceRecord;
struct GraphData;

/// A function as it was traced, with its unrolled loops rolled up.
class TracedFunction {
 public:
  /// Only the types and shapes of `like` matter.
  TracedFunction(const Function& f, const Vars& like);

  /// What it captures, other than constants: parameters, and values that a transform tracks.
  const Vars& variables() const { return variables_; }
  /// Takes the arguments, and then a value for each variable.
  Vars operator()(const Vars& inputs) const;

  /// Traces `f` again. If nothing but the variables has changed, it takes the new ones and gives true.
  bool refresh(const Function& f);
  /// Whether it is mostly arithmetic on Reals, which runs far faster than it traces.
  bool is_on_reals() const;

 private:
  void take_variables(const Vars& captures);

  std::shared_ptr<const TraceRecord> record_;
  std::shared_ptr<const GraphData> rolled_;
  Vars variables_;
};

/// A bound on how many times this thread's tapes and transforms can differentiate what is computed now.
int max_derivative_order();

}  // namespace spool::detail
SPOOL_API_END
