// A user's function and parameters as the solvers see them: a map from one float64 vector to another.
#pragma once

#include <optional>
#include <spool/solvers.hpp>

#include "solvers/dense.hpp"

namespace spool::detail {

/// The elements of some parameters, end to end.
class Unknowns {
 public:
  /// Throws unless these are distinct float parameters.
  explicit Unknowns(Vars parameters);

  const Vars& parameters() const { return parameters_; }
  std::size_t size() const { return offsets_.back(); }
  /// Where parameter `index` starts. One past the last gives size().
  std::size_t offset(std::size_t index) const { return offsets_[index]; }
  /// The index of a parameter, if it is among these.
  std::optional<std::size_t> find(const Var& parameter) const;
  /// A name for each element.
  std::vector<std::string> names() const;

  /// The parameters as one float64 vector, through which gradients reach them.
  Var flattened() const;
  Vector read() const;
  void write(const Vector& x) const;
  /// The nearest point that the parameters' types can hold.
  Vector rounded(Vector x) const;
  /// A flat vector cut into values like the parameters.
  Vars unflatten(const Var& x) const;

 private:
  Vars parameters_;
  std::vector<std::size_t> offsets_ = {0};
};

/// Evaluates a function at any point, and leaves the parameters as they were.
class FlatFunction {
 public:
  FlatFunction(Function f, Unknowns unknowns);

  const Unknowns& unknowns() const { return unknowns_; }
  /// The shape of each of the function's results.
  const std::vector<Shape>& shapes() const { return shapes_; }
  /// The rounding unit of the coarsest type among the parameters and results.
  double epsilon() const { return epsilon_; }

  /// All the results, end to end.
  Vector values(const Vector& x) const;
  Columns jacobian(const Vector& x) const;
  /// For a function with one value.
  std::pair<double, Vector> value_and_gradient(const Vector& x) const;

 private:
  struct Compiled {
    Function values;
    Function jacobian;
    Function value_and_gradient;
  };

  void note_results(const Vars& results);
  Columns jacobian_on_tapes() const;

  Function f_;
  Unknowns unknowns_;
  std::vector<Shape> shapes_;
  double epsilon_ = std::numeric_limits<double>::epsilon();
  /// Nothing for a function that reads values.
  std::optional<Compiled> compiled_;
};

/// Runs `evaluate`, and gives false, with the message in `cause`, if it throws an Error. An operator that refuses its
/// input, as Cholesky may, marks the edge of the domain just as a NaN does. A lack of memory says nothing about the
/// point, and is thrown on.
bool within_domain(const std::function<void()>& evaluate, std::string& cause);

/// Checks the options that both solvers have. `solver` names the caller.
void check_limits(std::string_view solver, std::int64_t max_iterations, double tolerance);

/// Puts a solver's current point in the parameters, and tells the caller. False if the caller cancels.
bool publish(const Unknowns& unknowns, const Vector& x, const Minimum& state, const SolverProgress& on_progress);

}  // namespace spool::detail
