#include "solvers/flat_function.hpp"

#include <spool/ops.hpp>
#include <spool/plan.hpp>
#include <spool/tape.hpp>
#include <spool/transforms.hpp>

#include "graph/replay.hpp"
#include "op/var_access.hpp"
#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool {

std::string_view to_string(StopReason reason) {
  switch (reason) {
    case StopReason::tolerance: return "tolerance";
    case StopReason::stalled: return "stalled";
    case StopReason::max_iterations: return "max_iterations";
    case StopReason::cancelled: return "cancelled";
    case StopReason::non_finite: return "non_finite";
    case StopReason::no_progress: return "no_progress";
  }
  return "unknown";
}

namespace detail {
namespace {

Var end_to_end(const Vars& values) {
  Vars parts;
  for (const Var& value : values) parts.push_back(cast(reshape(value, {-1}), float64));
  return parts.size() == 1 ? parts[0] : concat(parts);
}

std::string subscript(const Shape& shape, std::int64_t position) {
  std::vector<std::string> indices(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    indices[axis] = to_text(position % shape[axis]);
  }
  return shape.empty() ? "" : "[" + join(indices, ",") + "]";
}

// The graph as a function of the flat unknowns, which transforms can then see. Its updates are dropped, so that one
// point always gives one value.
Function of_unknowns(const Graph& graph, const Unknowns& unknowns) {
  const auto data = std::make_shared<GraphData>(data_of(graph));
  std::map<ValueId, std::size_t> positions;
  for (Parameter& parameter : data->parameters) {
    parameter.update = parameter.value;
    if (const auto index = unknowns.find(parameter.var)) positions[parameter.value] = *index;
  }
  return [data, positions, unknowns](const Var& x) {
    const Vars parts = unknowns.unflatten(x);
    return end_to_end(Replay(*data)({}, [&](ValueId id, Var& value) {
      if (const auto found = positions.find(id); found != positions.end()) value = parts[found->second];
    }));
  };
}

// Holds the parameters at a point for as long as it lives.
class ScopedPoint {
 public:
  ScopedPoint(const Unknowns& unknowns, const Vector& x) : parameters_(unknowns.parameters()) {
    for (const Var& parameter : parameters_) saved_values_.emplace_back(parameter.value().clone());
    unknowns.write(x);
  }
  ScopedPoint(const ScopedPoint&) = delete;
  ScopedPoint& operator=(const ScopedPoint&) = delete;
  // The saved values are whole tensors, so restoring them allocates nothing and cannot throw.
  ~ScopedPoint() {
    for (std::size_t i = 0; i < saved_values_.size(); ++i) parameters_[i].assign(saved_values_[i]);
  }

 private:
  const Vars& parameters_;
  Vars saved_values_;
};

}  // namespace

Unknowns::Unknowns(Vars parameters) : parameters_(std::move(parameters)) {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Var& parameter = parameters_[i];
    if (!parameter.is_parameter()) fail("cannot solve for value {}, which was not made by parameter()", i);
    if (!is_float(parameter.dtype())) fail("cannot solve for \"{}\", which is {}", parameter.name(), parameter.dtype());
    if (find(parameter) != i) fail("parameter {} (\"{}\") is listed twice", i, parameter.name());
    offsets_.push_back(size() + parameter.value().size());
  }
  if (size() == 0) fail("there are no parameters to solve for");
}

std::optional<std::size_t> Unknowns::find(const Var& parameter) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (cell_of(parameters_[i]) == cell_of(parameter)) return i;
  }
  return std::nullopt;
}

std::vector<std::string> Unknowns::names() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Var& parameter = parameters_[i];
    const std::string stem = parameter.name().empty() ? text("parameter{}", i) : parameter.name();
    for (std::int64_t k = 0; names.size() < offset(i + 1); ++k) names.push_back(stem + subscript(parameter.shape(), k));
  }
  return names;
}

Var Unknowns::flattened() const { return end_to_end(parameters_); }

Vector Unknowns::read() const { return flattened().to_vector(); }

void Unknowns::write(const Vector& x) const {
  const Vars parts = unflatten(tensor(x));
  for (std::size_t i = 0; i < parts.size(); ++i) parameters_[i].assign(parts[i]);
}

Vector Unknowns::rounded(Vector x) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    visit_float(parameters_[i].dtype(), [&]<class T>(T) {
      for (std::size_t j = offset(i); j < offset(i + 1); ++j) x[j] = static_cast<T>(x[j]);
    });
  }
  return x;
}

Vars Unknowns::unflatten(const Var& x) const {
  Vars parts;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    parts.push_back(
        cast(reshape(slice(x, 0, offset(i), offset(i + 1)), parameters_[i].shape()), parameters_[i].dtype()));
  }
  return parts;
}

FlatFunction::FlatFunction(Function f, Unknowns unknowns) : f_(std::move(f)), unknowns_(std::move(unknowns)) {
  note_results(f_(Vars()));
  try {
    const Function flat = of_unknowns(trace(f_, {}), unknowns_);
    const auto both = [flat](const Vars& x) { return value_and_grad(flat)(x); };
    compiled_ = {compile(flat), compile(spool::jacobian(flat)), compile(both)};
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    // The function has just run eagerly, so it can only have failed to compile because it reads values.
    compiled_.reset();
  }
}

void FlatFunction::note_results(const Vars& results) {
  if (results.empty()) fail("the function has no result");
  for (const Var& result : results) {
    if (!is_float(result.dtype())) fail("the function gives {}, but must give floats", result.dtype());
    shapes_.push_back(result.shape());
  }
  const auto allow_for_rounding = [&](const Vars& values) {
    for (const Var& value : values) {
      epsilon_ = std::max(epsilon_, epsilon_of(value.dtype()));
    }
  };
  allow_for_rounding(results);
  allow_for_rounding(unknowns_.parameters());
}

Vector FlatFunction::values(const Vector& x) const {
  if (compiled_) return compiled_->values(tensor(x)).to_vector();
  const ScopedPoint visit(unknowns_, x);
  return end_to_end(f_(Vars())).to_vector();
}

Columns FlatFunction::jacobian(const Vector& x) const {
  if (!compiled_) {
    const ScopedPoint visit(unknowns_, x);
    return jacobian_on_tapes();
  }
  const Tensor matrix = compiled_->jacobian(tensor(x)).value().to(Device());
  const std::span<const double> elements = matrix.data<double>();
  Columns columns(x.size(), Vector(matrix.shape()[0]));
  for (std::size_t k = 0; k < elements.size(); ++k) columns[k % x.size()][k / x.size()] = elements[k];
  return columns;
}

// A gradient Jᵀ·u is linear in u, so differentiating it in u gives J with a pass for each column, and not each row.
Columns FlatFunction::jacobian_on_tapes() const {
  Tape outer;
  Var weights, gradient;
  {
    Tape inner;
    const Var values = end_to_end(f_(Vars()));
    weights = outer.watch(zeros(values.shape(), float64).to(values.device()));
    gradient = end_to_end(inner.gradient(values, unknowns_.parameters(), weights));
  }
  Columns columns;
  for (std::size_t j = 0; j < unknowns_.size(); ++j) {
    Vector unit(unknowns_.size());
    unit[j] = 1;
    columns.push_back(outer.gradient(gradient, weights, tensor(unit).to(gradient.device())).to_vector());
  }
  return columns;
}

std::pair<double, Vector> FlatFunction::value_and_gradient(const Vector& x) const {
  if (compiled_) {
    const Vars both = compiled_->value_and_gradient(Vars{tensor(x)});
    return {both[0].item(), both[1].to_vector()};
  }
  const ScopedPoint visit(unknowns_, x);
  Tape tape;
  const Var value = end_to_end(f_(Vars()));
  return {value.item(), end_to_end(tape.gradient(value, unknowns_.parameters())).to_vector()};
}

bool within_domain(const std::function<void()>& evaluate, std::string& cause) {
  try {
    evaluate();
    return true;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    cause = error.what();
    return false;
  }
}

void check_limits(std::string_view solver, std::int64_t max_iterations, double tolerance) {
  if (max_iterations < 0) fail("{}: max_iterations is {}, but must not be negative", solver, max_iterations);
  if (!(tolerance >= 0 && tolerance < 1)) fail("{}: the tolerance is {}, but must be in [0, 1)", solver, tolerance);
}

bool publish(const Unknowns& unknowns, const Vector& x, const Minimum& state, const SolverProgress& on_progress) {
  unknowns.write(x);
  return !on_progress || on_progress(state.iterations, state.loss);
}

}  // namespace detail

std::vector<std::string> element_names(const Vars& parameters) { return detail::Unknowns(parameters).names(); }

}  // namespace spool
