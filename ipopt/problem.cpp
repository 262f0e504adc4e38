#include "problem.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <spool/ops/reduce.hpp>

namespace spool::detail::nlp {
namespace {

Plan plan_for(const Function& f, std::span<const Tensor> inputs) {
  std::vector<Port> ports;
  for (const Tensor& input : inputs) {
    ports.push_back(
        {"input" + std::to_string(ports.size()), input.dtype(), {input.shape().begin(), input.shape().end()}});
  }
  return compile(trace(f, ports));
}

}  // namespace

Problem::Routine::Routine(const Function& f, std::span<const Tensor> inputs, const char* what)
    : plan(plan_for(f, inputs)), workspace(plan), outputs(plan.make_outputs()), subject(what) {}

Problem::Problem(const Function& f, const Vars& like) : function_(f, like) {
  for (const Vars& values : {like, function_.variables()}) {
    for (const Var& value : values) inputs_.push_back(zeros(value.shape(), value.dtype()));
  }
  const Function both = [&](const Vars& arguments) { return function_(arguments); };
  values_.emplace(both, inputs_, "the cost or a constraint");

  const SparseJacobian jacobian([&](const Vars& arguments) { return both(arguments)[1]; },
                                Vars(inputs_.begin(), inputs_.end()));
  slopes_.emplace(
      [&](const Vars& arguments) {
        return Vars{grad(both)(arguments)[0], jacobian(arguments).values};
      },
      inputs_, "a first derivative");
  jacobian_ = jacobian.pattern();

  inputs_.insert(inputs_.end(), {zeros({}, float64), zeros({constraints()}, float64)});
  const auto lagrangian = [&](const Vars& arguments) {
    const Vars results = both(Vars(arguments.begin(), arguments.end() - 2));
    return arguments.end()[-2] * results[0] + sum(arguments.back() * results[1]);
  };
  const SparseJacobian hessian = sparse_hessian(lagrangian, Vars(inputs_.begin(), inputs_.end()), {0}, Triangle::lower);
  curvature_.emplace([&](const Vars& arguments) { return hessian(arguments).values; }, inputs_, "a second derivative");
  hessian_ = hessian.pattern();
}

void Problem::set_parameters(const Vars& parameters) {
  values_->is_current = slopes_->is_current = false;
  failure_.clear();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    try {
      inputs_[i + 1].copy_from(parameters[i].value());
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      throw Error(std::string("IpoptSolver: a solve needs the values of its parameters: ") + error.what());
    }
  }
}

void Problem::move_to(const double* x) {
  const Edit<double> own = inputs_[0].edit<double>();
  if (std::memcmp(own.data(), x, own.size_bytes()) == 0) return;
  std::copy_n(x, own.size(), own.begin());
  values_->is_current = slopes_->is_current = false;
}

bool Problem::run(Routine& routine) {
  if (routine.is_current) return true;
  const auto inputs = std::span(inputs_).first(routine.plan.inputs().size());
  if (const Status status = routine.plan.run(routine.workspace, inputs, routine.outputs); !status.ok()) {
    failure_ = status.message();
    return false;
  }
  routine.is_current = std::ranges::all_of(routine.outputs, [](const Tensor& output) {
    return std::ranges::all_of(output.data<double>(), [](double number) { return std::isfinite(number); });
  });
  if (!routine.is_current) failure_ = std::string(routine.subject) + " is not finite";
  return routine.is_current;
}

std::optional<Problem::Values> Problem::values(const double* x) {
  move_to(x);
  if (!run(*values_)) return std::nullopt;
  return Values{values_->outputs[0].data<double>()[0], values_->outputs[1].data<double>()};
}

std::optional<Problem::Slopes> Problem::slopes(const double* x) {
  move_to(x);
  if (!run(*slopes_)) return std::nullopt;
  return Slopes{slopes_->outputs[0].data<double>(), slopes_->outputs[1].data<double>()};
}

std::optional<std::span<const double>> Problem::hessian(const double* x, double cost_factor,
                                                        const double* multipliers) {
  move_to(x);
  inputs_.end()[-2].edit<double>()[0] = cost_factor;
  std::copy_n(multipliers, constraints(), inputs_.back().edit<double>().begin());
  curvature_->is_current = false;
  if (!run(*curvature_)) return std::nullopt;
  return curvature_->outputs[0].data<double>();
}

Numbers Problem::lagrangian_gradient(const Slopes& slopes, const Numbers& multipliers) const {
  Numbers gradient(slopes.gradient.begin(), slopes.gradient.end());
  for (std::int64_t row = 0; row < constraints(); ++row) {
    for (std::int64_t entry = jacobian_.row_starts[row]; entry < jacobian_.row_starts[row + 1]; ++entry)
      gradient[jacobian_.column_indices[entry]] += multipliers[row] * slopes.jacobian[entry];
  }
  return gradient;
}

}  // namespace spool::detail::nlp
