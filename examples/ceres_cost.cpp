// Ceres fits a damped wave, with residuals and Jacobians from compiled spool graphs. The plans read Ceres's parameter
// blocks and write its result buffers in place.
#include <ceres/cost_function.h>
#include <ceres/problem.h>
#include <ceres/solver.h>

#include <numeric>
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

/// A cost function for any `residuals` that takes a float64 vector for each parameter block, and gives one.
class GraphCost final : public ceres::CostFunction {
 public:
  GraphCost(const Function& residuals, const std::vector<Port>& blocks)
      : values_(compile(trace(residuals, blocks))), derivatives_(compile(trace(with_jacobians(residuals), blocks))) {
    set_num_residuals(static_cast<int>(values_.plan.outputs()[0].shape[0].fixed()));
    for (const Port& block : blocks)
      mutable_parameter_block_sizes()->push_back(static_cast<int>(block.shape[0].fixed()));
  }

  // Ceres asks for no Jacobians while it tries a step, and for none of a block that is held constant. It wants them
  // row-major, as jacobian() gives them.
  bool Evaluate(const double* const* parameters, double* residuals, double** jacobians) const override {
    Replayer& replayer = jacobians ? derivatives_ : values_;
    replayer.outputs[0] = wrap(residuals, {num_residuals()});
    for (std::size_t i = 0; i < replayer.inputs.size(); ++i) {
      const int size = parameter_block_sizes()[i];
      replayer.inputs[i] = wrap(parameters[i], {size});
      if (!jacobians) continue;
      replayer.outputs[1 + i] = jacobians[i] ? wrap(jacobians[i], {num_residuals(), size}) : replayer.unwanted[1 + i];
    }
    return replayer.plan.run(replayer.workspace, replayer.inputs, replayer.outputs).ok();
  }

 private:
  struct Replayer {
    explicit Replayer(Plan compiled) : plan(std::move(compiled)) {}

    Plan plan;
    Workspace workspace{plan};
    std::vector<Tensor> inputs = std::vector<Tensor>(plan.inputs().size());
    std::vector<Tensor> unwanted = plan.make_outputs();
    std::vector<Tensor> outputs = unwanted;
  };

  static Function with_jacobians(const Function& f) {
    return [f](const Vars& blocks) {
      Arguments every_block(blocks.size());
      std::iota(every_block.begin(), every_block.end(), 0);
      Vars results = jacobian(f, every_block)(blocks);
      results.insert(results.begin(), f(blocks)[0]);
      return results;
    };
  }

  // So each residual block needs a GraphCost of its own, if Ceres runs on several threads.
  mutable Replayer values_, derivatives_;
};

}  // namespace

int main() {
  std::vector<double> times, readings;
  for (int i = 0; i < 200; ++i) {
    const double t = times.emplace_back(0.025 * i);
    readings.push_back(2.5 * std::exp(-0.4 * t) * std::sin(3 * t + 0.7) + 0.125);
  }
  const Var t = wrap(std::span(times)), measured = wrap(std::span(readings));
  const auto misfit = [&](const Var& envelope, const Var& wave, const Var& offset) {
    return envelope[0] * exp(-envelope[1] * t) * sin(wave[0] * t + wave[1]) + offset - measured;
  };
  GraphCost cost(misfit, {{"envelope", float64, {2}}, {"wave", float64, {2}}, {"offset", float64, {1}}});

  double envelope[] = {1, 0.1}, wave[] = {2.7, 0.2}, offset = 0.125;
  ceres::Problem problem({.cost_function_ownership = ceres::DO_NOT_TAKE_OWNERSHIP});
  problem.AddResidualBlock(&cost, nullptr, envelope, wave, &offset);
  problem.SetParameterBlockConstant(&offset);

  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_QR;
  options.check_gradients = true;  // Against Ceres's own finite differences, at every step.
  options.gradient_check_relative_precision = 1e-5;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);

  const Var found = concat({wrap(envelope, {2}), wrap(wave, {2})}, 0);
  std::cout << summary.BriefReport() << "\namplitude, decay, frequency and phase: " << found << '\n';
  expect(summary.termination_type == ceres::CONVERGENCE, "Ceres accepted every Jacobian, and converged");
  expect(sum(abs(found - tensor<double>({2.5, 0.4, 3, 0.7}))).item() < 1e-6,
         "it found the wave that made the readings");
}
