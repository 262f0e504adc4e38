// Evaluation by plans. Each is compiled when it is first needed.
#include <spool/ops.hpp>
#include <spool/plan.hpp>

#include "batch/vmap.hpp"
#include "graph/replay.hpp"
#include "solvers/evaluator.hpp"
#include "solvers/gathered_jacobian.hpp"

namespace spool::detail {
namespace {

/// With up to this many unknowns, one plan gives both the values and the Jacobian. Rejected steps then waste less time
/// than a second plan would take to compile.
constexpr std::size_t kMaxJointUnknowns = 8;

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

std::span<const double> numbers_of(const Tensor& tensor) { return tensor.data<double>(); }
Tensor on_host(const Var& value) { return value.value().to(Device()).contiguous(); }

class CompiledEvaluator final : public Evaluator {
 public:
  CompiledEvaluator(Function f, std::size_t rows, std::size_t columns)
      : f_(std::move(f)), rows_(rows), columns_(columns), values_(compile(f_)) {}

  void values(const Vector& x, Vector& values) override {
    const bool joint = columns_ <= kMaxJointUnknowns && columns_ <= rows_;
    const Tensor result = on_host(joint ? run_joint(x)[0] : values_(tensor(x)));
    values.assign(numbers_of(result).begin(), numbers_of(result).end());
  }

  void jacobian(const Vector& x, Jacobian& jacobian) override {
    if (gathered_) return gathered_->evaluate(x, jacobian);
    if (!layout_ && try_gathered(x, jacobian)) return;
    if (!layout_) prepare(x);
    if (sparse_) {
      jacobian.assign(layout_, pattern_, numbers_of(on_host((*sparse_)(tensor(x)))));
    } else {
      const Tensor matrix = on_host(run_joint(x)[1]);
      std::ranges::copy(numbers_of(matrix), jacobian.arrange(layout_).begin());
    }
  }

  std::pair<double, Vector> value_and_gradient(const Vector& x) override {
    if (!gradient_) gradient_ = compile([f = f_](const Vars& at) { return value_and_grad(f)(at); });
    const Vars both = (*gradient_)(Vars{tensor(x)});
    return {both[0].item(), both[1].to_vector()};
  }

 private:
  // Blocks that are mostly zeros would tie together unknowns that the exact pattern keeps apart.
  bool try_gathered(const Vector& x, Jacobian& jacobian) {
    constexpr double kMaxShareOfZeros = 0.65;
    if (columns_ > kMaxDenseUnknowns) gathered_ = GatheredJacobian::make(f_, columns_);
    if (!gathered_) return false;
    gathered_->evaluate(x, jacobian);
    const std::size_t size = jacobian.layout().size;
    if (std::count(jacobian.values(), jacobian.values() + size, 0.0) > kMaxShareOfZeros * size) gathered_.reset();
    return gathered_ != nullptr;
  }

  void prepare(const Vector& x) {
    if (columns_ <= kMaxDenseUnknowns) {
      layout_ = std::make_shared<const JacobianLayout>(rows_, columns_);
      return;
    }
    const SparseJacobian slopes(f_, tensor(x));
    pattern_ = slopes.pattern();
    sparse_ = compile([slopes](const Var& at) { return slopes(at).values; });
    layout_ = std::make_shared<const JacobianLayout>(pattern_);
  }

  // The values and the dense Jacobian. A forward sweep gives both, and so runs any solver inside the function once.
  const Vars& run_joint(const Vector& x) {
    if (!joint_) {
      joint_ = compile([f = f_, forward = columns_ <= rows_](const Var& at) {
        if (!forward) return Vars{f(at), spool::jacobian(f, {0}, Mode::reverse)(at)};
        const auto sweep = [&](const Var& direction) {
          const Pushforward result = jvp(f, {at}, {direction});
          return Vars{result.values[0], result.tangents[0]};
        };
        const Vars rows = map_directions(sweep, eye(at.size(0), float64));
        return Vars{rows[0][0], transpose(rows[1])};
      });
    }
    if (x != joint_point_) {
      joint_results_ = (*joint_)(Vars{tensor(x)});
      joint_point_ = x;
    }
    return joint_results_;
  }

  Function f_;
  std::size_t rows_;
  std::size_t columns_;
  Function values_;
  std::optional<Function> gradient_;
  std::optional<Function> joint_;
  std::optional<Function> sparse_;
  std::unique_ptr<GatheredJacobian> gathered_;
  Vector joint_point_;
  Vars joint_results_;
  Csr pattern_;
  std::shared_ptr<const JacobianLayout> layout_;
};

}  // namespace

std::unique_ptr<Evaluator> make_compiled_evaluator(const Graph& graph, const Unknowns& unknowns, std::size_t values) {
  return std::make_unique<CompiledEvaluator>(of_unknowns(graph, unknowns), values, unknowns.size());
}

}  // namespace spool::detail
