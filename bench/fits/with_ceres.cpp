// The same fits in Ceres, with automatic derivatives, under each linear solver and trust-region strategy that suits.
#include <ceres/autodiff_cost_function.h>
#include <ceres/loss_function.h>
#include <ceres/problem.h>
#include <ceres/rotation.h>
#include <ceres/solver.h>

#include "problems.hpp"

namespace spool::bench {
namespace {

using Options = ceres::Solver::Options;

struct Edge {
  const double* measured;

  template <class T>
  bool operator()(const T* a, const T* b, T* residuals) const {
    std::ranges::copy(edge_misfit(a, b, measured), residuals);
    return true;
  }
};

struct Observation {
  const double* pixel;

  template <class T>
  bool operator()(const T* camera, const T* point, T* residuals) const {
    std::array<T, 3> turned;
    ceres::AngleAxisRotatePoint(camera, point, turned.data());
    std::ranges::copy(pixel_misfit(camera, turned, pixel), residuals);
    return true;
  }
};

// Ceres's cost is half the loss.
struct StopAt final : ceres::IterationCallback {
  explicit StopAt(double target) : target(target) {}

  ceres::CallbackReturnType operator()(const ceres::IterationSummary& step) override {
    return step.step_is_successful && 2 * step.cost <= target ? ceres::SOLVER_TERMINATE_SUCCESSFULLY
                                                              : ceres::SOLVER_CONTINUE;
  }

  double target;
};

Contender::Outcome solve(ceres::Problem& problem, Options options, double target, double max_seconds) {
  StopAt stop(target);
  options.callbacks = {&stop};
  options.function_tolerance = options.parameter_tolerance = 1e-12;
  options.max_num_iterations = 1000;
  options.max_solver_time_in_seconds = max_seconds;
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return {summary.IsSolutionUsable() ? 2 * summary.final_cost : INFINITY, std::ssize(summary.iterations) - 1};
}

struct LinearSolver {
  const char* name;
  ceres::LinearSolverType type;
  ceres::SparseLinearAlgebraLibraryType sparse = ceres::SUITE_SPARSE;
  ceres::DenseLinearAlgebraLibraryType dense = ceres::EIGEN;
  ceres::PreconditionerType preconditioner = ceres::JACOBI;
};

std::vector<Contender> combinations(const std::vector<LinearSolver>& solvers,
                                    const std::function<Contender::Outcome(Options, double, double)>& run) {
  std::vector<Contender> contenders;
  for (const LinearSolver& solver : solvers) {
    for (const std::string strategy : {"wide first region", "dogleg", "default region"}) {
      Options options;
      options.linear_solver_type = solver.type;
      options.sparse_linear_algebra_library_type = solver.sparse;
      options.dense_linear_algebra_library_type = solver.dense;
      options.preconditioner_type = solver.preconditioner;
      if (strategy == "dogleg") options.trust_region_strategy_type = ceres::DOGLEG;
      if (strategy != "default region") options.initial_trust_region_radius = 1e12;
      if (std::string problem; !options.IsValid(&problem)) continue;
      contenders.push_back({solver.name + (", " + strategy),
                            [=](double target, double max_seconds) { return run(options, target, max_seconds); }});
    }
  }
  return contenders;
}

}  // namespace

std::vector<Contender> ceres_contenders(const PoseGraph& graph) {
  const auto run = [&graph](const Options& options, double target, double max_seconds) {
    std::vector<double> poses = graph.start;
    ceres::Problem problem;
    auto* const loss = new ceres::CauchyLoss(PoseGraph::kLossScale);
    for (std::size_t e = 0; e < graph.from.size(); ++e) {
      problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Edge, 3, 3, 3>(new Edge{&graph.measured[3 * e]}), loss,
                               &poses[3 * graph.from[e]], &poses[3 * graph.to[e]]);
    }
    problem.SetParameterBlockConstant(poses.data());
    return solve(problem, options, target, max_seconds);
  };
  return combinations({{"CHOLMOD", ceres::SPARSE_NORMAL_CHOLESKY},
                       {"Eigen's sparse Cholesky", ceres::SPARSE_NORMAL_CHOLESKY, ceres::EIGEN_SPARSE},
                       {"sparse Schur", ceres::SPARSE_SCHUR},
                       {"CGNR", ceres::CGNR}},
                      run);
}

std::vector<Contender> ceres_contenders(const Bundle& bundle) {
  const auto run = [&bundle](Options options, double target, double max_seconds) {
    std::vector<double> cameras = bundle.cameras, points = bundle.points;
    ceres::Problem problem;
    for (std::size_t o = 0; o < bundle.camera_of.size(); ++o) {
      problem.AddResidualBlock(
          new ceres::AutoDiffCostFunction<Observation, 2, 9, 3>(new Observation{&bundle.pixels[2 * o]}), nullptr,
          &cameras[9 * bundle.camera_of[o]], &points[3 * bundle.point_of[o]]);
    }
    options.linear_solver_ordering = std::make_shared<ceres::ParameterBlockOrdering>();
    for (std::size_t i = 0; i < points.size(); i += 3) options.linear_solver_ordering->AddElementToGroup(&points[i], 0);
    for (std::size_t i = 0; i < cameras.size(); i += 9)
      options.linear_solver_ordering->AddElementToGroup(&cameras[i], 1);
    return solve(problem, options, target, max_seconds);
  };
  return combinations({{"dense Schur", ceres::DENSE_SCHUR},
                       {"dense Schur by LAPACK", ceres::DENSE_SCHUR, ceres::SUITE_SPARSE, ceres::LAPACK},
                       {"sparse Schur", ceres::SPARSE_SCHUR},
                       {"iterative Schur", ceres::ITERATIVE_SCHUR},
                       {"iterative Schur, Schur-Jacobi", ceres::ITERATIVE_SCHUR, ceres::SUITE_SPARSE, ceres::EIGEN,
                        ceres::SCHUR_JACOBI}},
                      run);
}

}  // namespace spool::bench
