#pragma once

#include <memory>
#include <spool/graph.hpp>
#include <spool/real.hpp>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
class Recorder;
class Interpreter;
}  // namespace detail

/// Records the operators that this thread applies while it lives, so that they can be differentiated.
///
/// It tracks every parameter, the values given to watch(), and whatever is computed from those. Anything else is a
/// constant to it, results of earlier tapes included. Tapes nest: an outer one sees the inner one's gradients.
class Tape {
 public:
  Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// The same value, tracked. Compute with the result, and ask for its gradient.
  [[nodiscard]] Var watch(const Var& x);

  /// The gradient of sum(y · cotangent) for a parameter or a tracked value. The cotangent defaults to ones.
  /// It is zero if `y` does not depend on `x`. A tape can be asked any number of times.
  Var gradient(const Var& y, const Var& x, const Var& cotangent = {});
  Vars gradient(const Var& y, const Vars& xs, const Var& cotangent = {});
  Vars gradient(const Var& y, std::initializer_list<Var> xs, const Var& cotangent = {}) {
    return gradient(y, Vars(xs), cotangent);
  }

  /// Adds that gradient to Var::grad() of every parameter that the tape has seen.
  void backward(const Var& y, const Var& cotangent = {});

  /// The same for scalars. For a scalar's gradient in Vars, or its backward(), pass `pack(y)` above.
  [[nodiscard]] Real watch(const Real& x);
  [[nodiscard]] std::vector<Real> watch(std::span<const Real> xs);
  [[nodiscard]] std::vector<Real> watch(std::span<const double> xs);
  [[nodiscard]] std::vector<Real> watch(std::initializer_list<Real> xs) { return watch(std::span(xs)); }
  Real gradient(const Real& y, const Real& x);
  std::vector<Real> gradient(const Real& y, std::span<const Real> xs);
  std::vector<Real> gradient(const Real& y, std::initializer_list<Real> xs) { return gradient(y, std::span(xs)); }

 private:
  std::unique_ptr<detail::Recorder> recorder_;
};

/// While this lives, results on this thread are constants to every enclosing tape and transform.
class NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  std::unique_ptr<detail::Interpreter> interpreter_;
};

/// A graph with the same inputs and parameters, whose outputs are `of` and then the gradient of its sum for each of
/// `wrt`, named like "w_grad". `of` names any float value, and defaults to the only output. `wrt` names inputs or
/// parameters, and defaults to the float parameters.
Graph with_gradients(const Graph& graph, const std::string& of = {}, const std::vector<std::string>& wrt = {});

/// The same results computed now, operator by operator on a tape, and the names that with_gradients() gives them.
std::vector<std::pair<std::string, Var>> eager_gradients(const Graph& graph, const Vars& arguments,
                                                         const std::string& of = {},
                                                         const std::vector<std::string>& wrt = {});

}  // namespace spool
SPOOL_API_END
