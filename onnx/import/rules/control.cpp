// Branches and loops. Their subgraphs see the values around the node, which cond() and scan() capture.
#include <limits>
#include <spool/control.hpp>

#include "control/subgraphs.hpp"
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
    return [closure = trace_closure(branch, {})] { return Replay(*closure.graph)(closure.captures); };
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

bool is_always_true(const Var& condition) {
  check_single(condition, boolean, "body's condition");
  return !is_abstract(tensor_of(condition)) && tensor_of(condition).item<bool>();
}

// A scan over the numbers of the iterations. Exporters give a `while` loop the largest count there is.
Results lower_loop(OnnxNode& node) {
  constexpr std::string_view kEndsEarly = "a loop that runs until a condition fails is not supported";
  if (!node.has_input(0) || known_integer(node[0]) == std::numeric_limits<std::int64_t>::max()) fail(kEndsEarly);
  check_single(node[0], int64, "trip count");
  Var count = reshape(node[0], Shape());
  if (node.has_input(1)) {
    check_single(node[1], boolean, "condition");
    count = where(reshape(node[1], Shape()), count, 0);
  }
  const Function body = node.graph("body");
  const auto step = [&](const Vars& arguments) {
    const Vars results = body(joined({arguments.back(), scalar(true)}, sublist(arguments, 0, arguments.size() - 1)));
    if (results.empty()) fail("its body gives no condition");
    // With no condition as an input, the specification ignores the body's.
    if (node.has_input(1) && !is_always_true(results[0])) fail(kEndsEarly);
    return sublist(results, 1);
  };
  const Scanned results = scan(step, node.from(2), {arange(count)});
  return joined(results.state, results.stacked);
}

}  // namespace

Rules control_rules() {
  return {
      {"If", {1, 1}, lower_if, "Unless the condition is constant, a result has the same rank in both branches"},
      {"Loop",
       {0, Arity::kAny},
       lower_loop,
       "It needs a trip count. If it has a condition too, the body's must always be true. What it carries keeps its "
       "shape"},
      {"Scan", {1, Arity::kAny}, lower_scan},
  };
}

}  // namespace spool::detail::onnx
