// One run of a function of Reals on the scalar tape, and its sparse Jacobian, read straight from the statements.
//
// That needs neither a trace nor a pattern, so the function may branch, and it takes time in proportion to the run.
#pragma once

#include <spool/solvers.hpp>
#include <spool/sparse.hpp>

#include "reverse/recorder.hpp"
#include "solvers/vectors.hpp"

namespace spool::detail {

class ScalarRecord {
 public:
  /// Null if the results depend on `x` through tensor operators too, or if another interpreter is active.
  static std::unique_ptr<ScalarRecord> make(const ScalarFunction& f, const Vector& x);

  const Vector& point() const { return point_; }
  const Vector& values() const { return values_; }
  /// It has an entry wherever a statement links a result to an unknown, whatever the partial derivatives are.
  void jacobian(Csr& pattern, Vector& entries) const;
  /// Of the first result.
  Vector gradient() const;

 private:
  Recorder recorder_;
  Vector point_;
  Vector values_;
  /// The results' slots. The unknowns have those from 1 on.
  std::vector<std::uint32_t> slots_;
};

}  // namespace spool::detail
