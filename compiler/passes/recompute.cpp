#include "passes/recompute.hpp"

#include <map>

#include "core/builtins.hpp"
#include "modes/retrace.hpp"

namespace spool::detail {
namespace {

constexpr std::int64_t kMinElements = 1 << 14;
// With shorter rows a node may become scalar code, which rounds a product and a sum as one. The two computations of a
// value could then differ.
constexpr std::int64_t kMinRowElements = 257;
constexpr int kMaxChainLength = 4;

// A *stage* is the nodes between two that cannot be in a fused loop. A value that is read in a later stage than its own
// must be stored.
class Recomputation {
 public:
  explicit Recomputation(const GraphData& graph)
      : graph_(graph),
        producers_(producers_of(graph)),
        stages_(graph.values.size()),
        last_stages_(graph.values.size()) {
    int stage = 0;
    for (const Node& node : graph.nodes) {
      const bool fuses =
          node.op->pointwise || node.op->execution.view || node.op->structure.kind == Structure::reduction;
      stage += fuses ? 0 : 1;
      std::fill_n(stages_.begin() + node.first_output, node.outputs, stage);
      for (const ValueId input : node.inputs) last_stages_[input] = stage;
    }
  }

  /// Whether a node should compute this input again.
  bool applies(const Node& reader, ValueId input) const {
    const int stage = stages_[reader.first_output];
    return reader.op->pointwise && stages_[input] < stage && is_cheap(input, stage, kMaxChainLength);
  }

  /// The node's results in the graph that is being traced, whose values so far are `values`.
  Vars apply(const Node& node, const Call& call, const Vars& values) {
    Vars inputs = call.from(0);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (applies(node, node.inputs[i]))
        inputs[i] = again(node.inputs[i], stages_[node.first_output], kMaxChainLength, values);
    }
    return call.with_inputs(inputs);
  }

 private:
  Var again(ValueId id, int stage, int length, const Vars& values) {
    if (!is_cheap(id, stage, length)) return values[id];
    Var& made = made_[{id, stage}];
    if (made.defined()) return made;
    const Node& node = *producers_[id];
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.push_back(again(input, stage, length - 1, values));
    return made = (*node.op)(inputs, node.attrs);
  }

  bool is_large(ValueId id) const {
    const Tensor& type = graph_.type(id);
    return type.size() >= kMinElements && type.size() / *std::ranges::max_element(type.shape()) >= kMinRowElements;
  }

  bool is_cheap(ValueId id, int stage, int length) const {
    const Node* node = producers_[id];
    if (length == 0 || !node || !is_builtin<"Add", "Sub", "Mul", "Max", "Min", "Relu">(*node->op) || !is_large(id))
      return false;
    // With two large inputs it would save no loads.
    const auto is_small = [&](ValueId input) { return 16 * graph_.type(input).size() <= graph_.type(id).size(); };
    if (std::ranges::count_if(node->inputs, is_small) + 1 != std::ssize(node->inputs)) return false;
    const ValueId source = *std::ranges::find_if_not(node->inputs, is_small);
    return last_stages_[source] >= stage || is_cheap(source, stage, length - 1);
  }

  const GraphData& graph_;
  std::vector<const Node*> producers_;
  /// By value: the stage that computes it, and the last that reads it.
  std::vector<int> stages_, last_stages_;
  std::map<std::pair<ValueId, int>, Var> made_;
};

}  // namespace

void recompute_cheap_values(GraphData& specialized) {
  const auto is_large = [](const Value& value) { return value.type.size() >= kMinElements; };
  if (std::ranges::none_of(specialized.values, is_large)) return;
  Recomputation recomputation(specialized);
  const auto gains = [&](const Node& node) {
    return std::ranges::any_of(node.inputs, [&](ValueId input) { return recomputation.applies(node, input); });
  };
  if (std::ranges::none_of(specialized.nodes, gains)) return;
  specialized = retrace(specialized, std::bind_front(&Recomputation::apply, &recomputation));
}

}  // namespace spool::detail
