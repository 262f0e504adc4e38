// Functions of functions. They nest in any order, run eagerly or under trace(), and differentiate only in their
// explicit arguments: whatever `f` captures stays visible to enclosing tapes and transforms.
#pragma once

#include <optional>
#include <spool/function.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Positions among a function's arguments.
using Arguments = std::vector<int>;

/// A function that takes the arguments of `f`, and gives its gradient for each of those in `wrt`, in that argument's
/// shape. A call throws unless the first result of `f` is one float. Any further results are ignored.
Function grad(Function f, Arguments wrt = {0});

/// What value_and_grad() gives.
class ValueAndGrad {
 public:
  /// `f` gives the results and then the gradients.
  explicit ValueAndGrad(Function f) : f_(std::move(f)) {}

  /// All the results of `f`, and then the gradients.
  Vars operator()(const Vars& arguments) const { return f_(arguments); }
  /// For one result and one gradient: `auto [y, dx] = value_and_grad(f)(x)`.
  template <std::convertible_to<Var>... Values>
  std::pair<Var, Var> operator()(const Values&... arguments) const {
    return as_pair(f_(Vars{Var(arguments)...}));
  }

 private:
  static std::pair<Var, Var> as_pair(const Vars& results);
  Function f_;
};

/// Like grad(), but it also gives the results of `f`.
ValueAndGrad value_and_grad(Function f, Arguments wrt = {0});

/// What vjp() gives.
struct Pullback {
  /// The results of `f`.
  Vars values;
  /// From a cotangent for each value to one for each primal. It can be called many times.
  Function pull;
};
/// Reverse mode: evaluates `f` at `primals`, which are floats.
Pullback vjp(const Function& f, const Vars& primals);

/// What jvp() gives: the results of `f`, and a tangent for each.
struct Pushforward {
  /// The results of `f`.
  Vars values;
  /// The derivative of each along the tangents that were given.
  Vars tangents;
};
/// Forward mode: evaluates `f` and its derivative along `tangents`. A tangent that is not defined() is zero.
Pushforward jvp(const Function& f, const Vars& primals, const Vars& tangents);

/// In vmap(): an argument that all examples share.
inline constexpr std::nullopt_t unmapped = std::nullopt;

/// Applies `f` to a batch of examples at once. `axes` gives each argument's batch axis, by default 0 for all. Every
/// result has the batch as its first axis. A call throws unless those axes are equally long.
Function vmap(Function f, std::vector<std::optional<int>> axes = {});

/// Whether jacobian() sweeps once for each element of the arguments (forward), or of the results (reverse).
enum class Mode { automatic, forward, reverse };

/// The Jacobian of each result of `f` for each of the arguments `wrt`, result by result. Each has the shape of the
/// result followed by that of the argument. Mode::automatic goes forward if there are no more inputs than outputs.
Function jacobian(Function f, Arguments wrt = {0}, Mode mode = Mode::automatic);

/// The second derivatives of a function with a one-element result: a block for each pair of `wrt`, row by row.
Function hessian(Function f, Arguments wrt = {0});

/// The Hessian of such a function in all its arguments, times `vectors`, without forming it.
Vars hvp(const Function& f, const Vars& primals, const Vars& vectors);

}  // namespace spool
SPOOL_API_END
