// Finding the operator that first gives a NaN or an infinity.
#pragma once

#include <spool/detail/compiler.h>

SPOOL_API_BEGIN
namespace spool {

/// While this lives, the first operator or gradient rule on this thread that gives a NaN or an infinity throws
/// an Error that names the operator, its node and the source line that applied it. If a layer, an optimiser or
/// other code of spool's applied it, that is the last line to have applied one. Operations on tracked Reals are checked
/// too, and run much more slowly meanwhile.
class FiniteCheck {
 public:
  FiniteCheck();
  FiniteCheck(const FiniteCheck&) = delete;
  FiniteCheck& operator=(const FiniteCheck&) = delete;
  ~FiniteCheck();

 private:
  bool was_on_;
};

}  // namespace spool
SPOOL_API_END
