#include "solvers/flat_function.hpp"

#include "dispatch/interpreter.hpp"
#include "runtime/text.hpp"
#include "solvers/scalar_record.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

/// Tracing and compiling an operator on Reals takes as long as about a thousand runs of it on a tape.
constexpr std::size_t kMaxScalarOperators = 128;
constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

/// Ends a trace that grows too long before it comes to a loop, whose steps would make up for that.
class OperatorLimit final : public Interpreter {
 public:
  explicit OperatorLimit(std::size_t count) : left_(count) { activate(); }

  void process(const Call& call, Var* outputs) override {
    if (call.op.has_subgraphs()) left_ = kUnlimited;
    if (left_ < call.outputs) fail("the function is too long to compile");
    left_ -= call.outputs;
    const auto outside = suspend();
    apply(call, outputs);
  }

 private:
  std::size_t left_;
};

}  // namespace

FlatFunction::FlatFunction(const UserFunction& objective, Unknowns unknowns) : unknowns_(std::move(unknowns)) {
  for (const Var& parameter : unknowns_.parameters()) epsilon_ = std::max(epsilon_, epsilon_of(parameter.dtype()));
  if (objective.on_scalars) {
    if (unknowns_.size() <= kMaxDenseUnknowns && try_compiling(objective.on_vars, kMaxScalarOperators)) return;
    if (auto record = ScalarRecord::make(objective.on_scalars, unknowns_.read())) {
      shapes_ = {{std::ssize(record->values())}};
      evaluator_ =
          make_taped_evaluator(objective.on_vars, objective.on_scalars, unknowns_, epsilon_, std::move(record));
      return;
    }
  }
  if (try_compiling(objective.on_vars, kUnlimited)) return;
  note_results(objective.on_vars(Vars()));
  evaluator_ = make_taped_evaluator(objective.on_vars, nullptr, unknowns_, epsilon_, nullptr);
}

// An error that is not due to tracing comes again when the function runs, and then reaches the caller.
bool FlatFunction::try_compiling(const Function& f, std::size_t max_operators) {
  const auto traced = [&] {
    std::optional<OperatorLimit> limit;
    if (max_operators != kUnlimited) limit.emplace(max_operators);
    Vars results = f(Vars());
    note_results(results);
    return results;
  };
  try {
    const Graph graph = trace(traced, {});
    std::size_t values = 0;
    for (const Shape& shape : shapes_) values += product(shape);
    evaluator_ = make_compiled_evaluator(graph, unknowns_, values);
    return true;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

void FlatFunction::note_results(const Vars& results) {
  if (results.empty()) fail("the function has no result");
  shapes_.clear();
  for (const Var& result : results) {
    if (!is_float(result.dtype())) fail("the function gives {}, but must give floats", result.dtype());
    shapes_.push_back(result.shape());
    epsilon_ = std::max(epsilon_, epsilon_of(result.dtype()));
  }
}

UserFunction objective_of(const ScalarFunction& f, const Unknowns& unknowns) {
  return {[f, unknowns] { return pack(f(unpack(unknowns.flattened()))); }, f};
}

}  // namespace spool::detail
