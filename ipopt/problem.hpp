// A problem's values and sparse derivatives, as plans.
#pragma once

#include <optional>
#include <spool/detail/traced_function.hpp>
#include <spool/plan.hpp>
#include <spool/sparse.hpp>

namespace spool::detail::nlp {

using Numbers = std::vector<double>;

/// The bounds of the unknowns, and then those of the constraints.
struct Limits {
  Numbers lower, upper;
};

/// A point with its multipliers, which have the signs of IpoptSolution's.
struct Point {
  Numbers x, multipliers, bound_multipliers;
};

/// The spans that it gives last until the next call of the same method.
class Problem {
 public:
  /// `f` gives a cost of rank 0 and a vector of constraints. `like` has the unknowns, and then the parameters.
  Problem(const Function& f, const Vars& like);

  TracedFunction& function() { return function_; }
  std::int64_t unknowns() const { return jacobian_.columns; }
  std::int64_t constraints() const { return jacobian_.rows; }
  /// Of the constraints.
  const Csr& jacobian_pattern() const { return jacobian_; }
  /// The lower triangle, for the Lagrangian.
  const Csr& hessian_pattern() const { return hessian_; }

  /// Copies the values of the parameters, and then of the function's variables. They are on the host.
  void set_parameters(const Vars& parameters);

  struct Values {
    double cost;
    std::span<const double> constraints;
  };
  struct Slopes {
    std::span<const double> gradient, jacobian;
  };
  /// These give nothing if the plan fails or a result is not finite. failure() then says why.
  std::optional<Values> values(const double* x);
  std::optional<Slopes> slopes(const double* x);
  std::optional<std::span<const double>> hessian(const double* x, double cost_factor, const double* multipliers);
  const std::string& failure() const { return failure_; }

  /// The gradient of cost + multipliers · constraints.
  Numbers lagrangian_gradient(const Slopes& slopes, const Numbers& multipliers) const;

 private:
  struct Routine {
    Routine(const Function& f, std::span<const Tensor> inputs, const char* subject);

    Plan plan;
    Workspace workspace;
    std::vector<Tensor> outputs;
    const char* subject;
    /// Whether the outputs are those of the current inputs.
    bool is_current = false;
  };

  void move_to(const double* x);
  bool run(Routine& routine);

  TracedFunction function_;
  Csr jacobian_, hessian_;
  /// The unknowns, the parameters and the variables. Only the Hessian reads the last two: the cost's factor and the
  /// multipliers.
  std::vector<Tensor> inputs_;
  std::optional<Routine> values_, slopes_, curvature_;
  std::string failure_;
};

}  // namespace spool::detail::nlp
