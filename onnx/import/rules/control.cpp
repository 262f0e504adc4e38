// Branches and loops. Their subgraphs see the values around the node, which cond() and scan() capture.
#include <limits>
#include <spool/control.hpp>

#include "control/assigning.hpp"
#include "control/while.hpp"
#include "import/rule.hpp"
#include "import/scope.hpp"

namespace spool::detail::onnx {
namespace {

void check_single(const Var& value, DType dtype, std::string_view what) {
  if (value.dtype() != dtype || !may_equal(product(dims(value)), 1))
    fail("its {} is {}, but must be one {}", what, describe(value.dtype(), dims(value)), dtype);
}

// Returns no value instead of throwing UndefinedValue, so that the other branch's refusals are listed too.
std::optional<Function> traced_branch(const Function& branch) {
  try {
    return [traced = trace_assigning(branch, {})] { return traced({}); };
  } catch (const UndefinedValue&) {
    return {};
  }
}

// Exporters use If to test sizes, so a branch may be valid only for the shapes that select it.
Results lower_if(OnnxNode& node) {
  const Function then_branch = node.graph("then_branch"), else_branch = node.graph("else_branch");
  check_single(node[0], boolean, "condition");
  if (const std::optional<Tensor> condition = node.known(0))
    return (condition->item<bool>() ? then_branch : else_branch)(Vars());
  const std::optional<Function> if_true = traced_branch(then_branch), if_false = traced_branch(else_branch);
  if (!if_true || !if_false) throw UndefinedValue();
  return choose(node[0], *if_true, *if_false, {}, BranchShapes::free);
}

// How a Scan runs along each of its inputs, or each of its outputs.
class ScanLayout {
 public:
  ScanLayout(OnnxNode& node, std::string_view side, std::size_t count)
      : axes_(list(node, text("scan_{}_axes", side), count)),
        directions_(list(node, text("scan_{}_directions", side), count)) {
    if (std::any_of(directions_.begin(), directions_.end(),
                    [](Dim direction) { return direction < 0 || direction > 1; }))
      fail("a direction must be 0 or 1, but they are {}", directions_);
  }

  /// Sequence `i` with the steps along its first axis, in order.
  Var to_steps(std::size_t i, const Var& x) const { return directed(i, move_axis(x, axis(i, x), 0)); }
  Var from_steps(std::size_t i, const Var& x) const { return move_axis(directed(i, x), 0, axis(i, x)); }

 private:
  static Shape list(OnnxNode& node, const std::string& name, std::size_t count) {
    Shape values = node.integers(name, Shape(count));
    if (values.size() != count) fail("\"{}\" has {} elements, but needs {}", name, values.size(), count);
    return values;
  }
  std::int64_t axis(std::size_t i, const Var& x) const { return OnnxNode::resolve(axes_[i], x.rank()); }
  Var directed(std::size_t i, const Var& x) const {
    return directions_[i] == 0 ? x : slice(x, 0, -1, std::numeric_limits<std::int64_t>::min(), -1);
  }

  Shape axes_, directions_;
};

Results lower_scan(OnnxNode& node) {
  const Vars inputs = node.from(0);
  const std::int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    fail("num_scan_inputs is {}, but it has {} inputs", scanned, inputs.size());
  const std::size_t states = inputs.size() - scanned;
  const ScanLayout inward(node, "input", scanned);
  Vars sequences;
  for (const Var& input : sublist(inputs, states)) sequences.push_back(inward.to_steps(sequences.size(), input));

  const Scanned results = scan(node.graph("body"), sublist(inputs, 0, states), sequences);
  const ScanLayout outward(node, "output", results.stacked.size());
  Vars outputs = results.state;
  for (const Var& stacked : results.stacked) outputs.push_back(outward.from_steps(outputs.size() - states, stacked));
  return outputs;
}

// Exporters give a `while` loop the largest trip count there is.
constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

Var single(const Var& value, DType dtype, std::string_view what) {
  check_single(value, dtype, what);
  return value.rank() == 0 ? value : reshape(value, Shape());
}

// A loop whose body decides when it ends. The state starts with the condition and the number of the step.
Results loop_until_false(OnnxNode& node, const Function& body, const Var& count) {
  const std::optional<std::int64_t> limit = known_integer(count);
  const auto within_count = [&](const Var& holds, const Var& done) { return limit ? holds : holds && done < count; };
  const Vars carried = node.from(2);
  const auto step = [&](const Vars& now) {
    const Vars results = body(joined({now[1], now[0]}, sublist(now, 2)));
    if (results.size() > carried.size() + 1 && limit.value_or(kNoLimit) == kNoLimit)
      fail("a loop that ends on a condition and stacks results needs a constant trip count");
    const Var done = now[1] + 1;
    return joined({within_count(single(results[0], boolean, "body's condition"), done), done}, sublist(results, 1));
  };
  const Var none = zeros({}, int64);
  const Vars state = joined({within_count(single(node[1], boolean, "condition"), none), none}, carried);
  Vars results = WhileLoop{step, state, {}, std::max<std::int64_t>(limit.value_or(kNoLimit), 0), {}}.run();
  for (Var& stacked : std::span(results).subspan(state.size())) stacked = slice(stacked, 0, 0, results[1]);
  return sublist(results, 2);
}

// A loop that only its trip count ends is a scan over the numbers of the steps.
Results lower_loop(OnnxNode& node) {
  Var count = node.has_input(0) ? single(node[0], int64, "trip count") : Var(scalar(kNoLimit));
  const Function given = node.graph("body");
  const Function body = [&](const Vars& arguments) {
    Vars results = given(arguments);
    if (results.empty()) fail("its body gives no condition");
    return results;
  };
  // With no condition as an input, the specification ignores the body's.
  bool is_counted = true;
  const auto step = [&](const Vars& arguments) {
    const Vars results = body(joined({arguments.back(), scalar(true)}, sublist(arguments, 0, arguments.size() - 1)));
    const Tensor& holds = tensor_of(results[0]);
    if (node.has_input(1)) check_single(results[0], boolean, "body's condition");
    is_counted = !node.has_input(1) || (!is_abstract(holds) && holds.item<bool>());
    return sublist(results, 1);
  };
  const AssigningClosure traced = trace_assigning(step, state_types(joined(node.from(2), Vars{count})));
  if (!is_counted) return loop_until_false(node, body, count);
  if (known_integer(count) == kNoLimit) fail("it has neither a trip count nor a condition that can end it");
  if (node.has_input(1)) count = where(single(node[1], boolean, "condition"), count, 0);
  const auto replay = [&](const Vars& arguments) { return traced(arguments); };
  const Scanned results = scan(replay, node.from(2), {arange(count)});
  return joined(results.state, results.stacked);
}

}  // namespace

Rules control_rules() {
  return {
      {"If", {1, 1}, lower_if, "Unless the condition is constant, a result has the same rank in both branches"},
      {"Loop",
       {0, Arity::kAny},
       lower_loop,
       "What it carries keeps its shape. If it ends on a condition and stacks results, its trip count is a constant"},
      {"Scan", {1, Arity::kAny}, lower_scan},
  };
}

}  // namespace spool::detail::onnx
