// Sparse Jacobians and Hessians: trace, roll up repeated stages, find the pattern, colour it, and sweep.
//
// A function may change between calls in ways that no handle shows, as through a captured double. So a call traces it
// again, and sweeps the analysed graph only if the two traces agree. Code on Reals runs far faster than it traces. With
// no transform active it is swept directly, and one more sweep tests the result.
#include <cmath>
#include <mutex>
#include <spool/ops/random.hpp>
#include <spool/sparse.hpp>

#include "control/subgraphs.hpp"
#include "core/shapes.hpp"
#include "dispatch/placement.hpp"
#include "jacobian/compression.hpp"
#include "jacobian/patterns.hpp"
#include "jacobian/reroll.hpp"
#include "jacobian/sparsity.hpp"
#include "jacobian/traces.hpp"
#include "reverse/arguments.hpp"

namespace spool {
namespace detail {
namespace {

// How far the test sweep may be from the matrix's product, as a share of that product's terms.
constexpr double kTestTolerance = 1e-13;

}  // namespace

struct SparseAnalysis {
  TraceRecord record;
  /// The graph whose Jacobian is wanted. It has the same inputs as the trace.
  Subgraph swept;
  Csr pattern;
  Compression compression;
};

}  // namespace detail

using namespace detail;

class SparseJacobian::State {
 public:
  /// `triangle` is set for a Hessian.
  State(Function f, const Vars& like, Arguments wrt, std::optional<Triangle> triangle)
      : f_(std::move(f)), wrt_(std::move(wrt)), triangle_(triangle), types_(plain_types_of(like)) {
    if (wrt_.empty()) fail("SparseJacobian: there is no argument to differentiate in");
    const Vars xs = chosen(like, wrt_);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (!is_float(xs[i].dtype()))
        fail("SparseJacobian: argument {} is {}, but must be a float", wrt_[i], xs[i].dtype());
      if (xs[i].dtype() != xs[0].dtype()) {
        fail("SparseJacobian: argument {} is {}, but argument {} is {}. The columns must have one type", wrt_[i],
             xs[i].dtype(), wrt_[0], xs[0].dtype());
      }
    }
    device_ = xs[0].device();
    analysis_ = analyse(trace_with_copies(f_, types_));
  }

  std::shared_ptr<const SparseAnalysis> analysis() const {
    const std::lock_guard lock(mutex_);
    return analysis_;
  }

  Csr evaluate(const Vars& arguments) {
    check(arguments);
    std::shared_ptr<const SparseAnalysis> current = analysis();
    const InterpreterStackGuard guard;
    if (current->record.is_on_reals() && !context.top && dtype() == float64) {
      if (std::optional<Csr> matrix = sweep_directly(*current, arguments)) return std::move(*matrix);
    }
    const Closure closure = trace_with_copies(f_, types_);
    if (!current->record.holds_for(closure)) {
      current = analyse(closure);
      const std::lock_guard lock(mutex_);
      analysis_ = current;
    }
    // The trace has dropped any to() with which `f` moved a value.
    Vars inputs = joined(arguments, closure.captures);
    const Device device = first_device(inputs, context.device);
    for (Var& input : inputs) {
      if (!is_usable_on(input, device)) input = input.to(device);
    }
    return sweep(*current, as_function(current->swept), inputs);
  }

 private:
  DType dtype() const { return types_[wrt_[0]].dtype(); }

  void check(const Vars& arguments) const {
    if (arguments.size() != types_.size())
      fail("SparseJacobian: the pattern is for {} arguments, but got {}", types_.size(), arguments.size());
    for (std::size_t i = 0; i < types_.size(); ++i) {
      if (!arguments[i].defined()) fail("SparseJacobian: argument {} holds nothing", i);
      if (arguments[i].dtype() == types_[i].dtype() && dims(arguments[i]) == types_[i].shape()) continue;
      fail("SparseJacobian: the pattern is for {}, but argument {} is {}",
           describe(types_[i].dtype(), types_[i].shape()), i, describe(arguments[i].dtype(), dims(arguments[i])));
    }
  }

  // The function whose Jacobian is wanted.
  Function differentiated(const Function& f) const {
    if (!triangle_) return f;
    return [gradient = grad(f, wrt_)](const Vars& arguments) {
      Vars parts = gradient(arguments);
      if (parts.size() == 1) return parts[0];
      for (Var& own : parts) own = reshape(own, {product(dims(own))});
      return concat(parts);
    };
  }

  std::shared_ptr<const SparseAnalysis> analyse(const Closure& closure) const {
    const EagerScope eagerly;
    if (!triangle_ && closure.graph->outputs.size() != 1)
      fail("SparseJacobian: the function must have one result, but has {}", closure.graph->outputs.size());
    TraceRecord record(closure);
    Subgraph swept = reroll(closure.graph);
    if (triangle_) swept = trace_on_inputs_of(*swept, differentiated(as_function(swept)));

    Csr pattern = detect_sparsity(*swept, record.constants(), wrt_);
    if (triangle_) pattern = symmetrized_pattern(pattern);
    const Colouring colouring = triangle_ ? colour_hessian(pattern) : colour_jacobian(pattern);
    pattern = triangle_of_pattern(std::move(pattern), triangle_.value_or(Triangle::both));
    Compression compression(colouring, pattern, dtype(), device_);
    return std::make_shared<const SparseAnalysis>(
        SparseAnalysis{std::move(record), std::move(swept), std::move(pattern), std::move(compression)});
  }

  Csr sweep(const SparseAnalysis& analysis, const Function& f, const Vars& arguments) const {
    Csr matrix = analysis.pattern;
    matrix.values = analysis.compression.values(with_others_fixed(f, arguments, wrt_), chosen(arguments, wrt_));
    return matrix;
  }

  // An entry outside the pattern is either lost or added to another. Both change the product with a random vector.
  std::optional<Csr> sweep_directly(const SparseAnalysis& analysis, const Vars& arguments) const {
    const Function f = differentiated(f_);
    const Vars xs = chosen(arguments, wrt_);
    const Var direction = 1 + random_uniform(1, {analysis.pattern.columns}, float64);
    const Vars tested =
        jvp(with_others_fixed(f, arguments, wrt_), xs, spread_over(direction.to(xs[0].device()), xs)).tangents;
    if (tested.size() != 1 || product(dims(tested[0])) != analysis.pattern.rows) return std::nullopt;

    Csr matrix = sweep(analysis, f, arguments);
    const std::vector<double> weights = direction.to_vector(), values = matrix.values.to_vector();
    std::vector<double> errors = tested[0].to_vector(), scales(matrix.rows);
    const auto subtract = [&](std::int64_t row, double term) {
      errors[row] -= term;
      scales[row] += std::abs(term);
    };
    const bool is_mirrored = triangle_.value_or(Triangle::both) != Triangle::both;
    for (std::int64_t row = 0, entry = 0; row < matrix.rows; ++row) {
      for (const std::int64_t column : row_of(matrix, row)) {
        subtract(row, values[entry] * weights[column]);
        if (is_mirrored && column != row) subtract(column, values[entry] * weights[row]);
        ++entry;
      }
    }
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      if (!std::isfinite(errors[row]) || std::abs(errors[row]) > kTestTolerance * scales[row]) return std::nullopt;
    }
    return matrix;
  }

  Function f_;
  Arguments wrt_;
  std::optional<Triangle> triangle_;
  std::vector<Tensor> types_;
  Device device_;
  mutable std::mutex mutex_;
  std::shared_ptr<const SparseAnalysis> analysis_;
};

SparseJacobian::SparseJacobian(Function f, const Var& like) : SparseJacobian(std::move(f), Vars{like}) {}

SparseJacobian::SparseJacobian(Function f, const Vars& like, Arguments wrt)
    : state_(std::make_shared<State>(std::move(f), like, std::move(wrt), std::nullopt)) {}

Csr SparseJacobian::operator()(const Vars& arguments) const { return state_->evaluate(arguments); }

Csr SparseJacobian::pattern() const { return state_->analysis()->pattern; }

std::int64_t SparseJacobian::sweeps() const { return state_->analysis()->compression.sweeps(); }

SparseJacobian sparse_hessian(Function f, const Var& like, Triangle triangle) {
  return sparse_hessian(std::move(f), Vars{like}, {0}, triangle);
}

SparseJacobian sparse_hessian(Function f, const Vars& like, Arguments wrt, Triangle triangle) {
  return SparseJacobian(std::make_shared<SparseJacobian::State>(std::move(f), like, std::move(wrt), triangle));
}

}  // namespace spool
