// The two ways to evaluate a function of the unknowns and its derivatives. Both leave the parameters as they were.
#pragma once

#include "solvers/jacobian.hpp"
#include "solvers/unknowns.hpp"

namespace spool::detail {

class ScalarRecord;

/// Up to this many unknowns, looking for sparsity takes longer than it saves.
inline constexpr std::size_t kMaxDenseUnknowns = 48;

class Evaluator {
 public:
  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  /// All the results, end to end. This and jacobian() reuse the memory of their second argument.
  virtual void values(const Vector& x, Vector& values) = 0;
  virtual void jacobian(const Vector& x, Jacobian& jacobian) = 0;
  /// For a function with one value.
  virtual std::pair<double, Vector> value_and_gradient(const Vector& x) = 0;
};

/// `graph` is the function's trace, whose results have this many `values`.
std::unique_ptr<Evaluator> make_compiled_evaluator(const Graph& graph, const Unknowns& unknowns, std::size_t values);

/// `on_scalars` is the same function of a vector of Reals, and `record` a run of that. Either may be null.
std::unique_ptr<Evaluator> make_taped_evaluator(Function f, ScalarFunction on_scalars, Unknowns unknowns,
                                                double epsilon, std::unique_ptr<ScalarRecord> record);

}  // namespace spool::detail
