#include "schedule/roles.hpp"

#include "core/builtins.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// A larger constant is not searched for zeros.
constexpr std::int64_t kMaxSeedElements = 1 << 16;

bool applies_chain_rule(const OpDef* op) {
  return op == &builtin<"ChainMul">() || op == &builtin<"ChainDiv">() || op == &builtin<"AbsorbingMul">();
}

bool could_be_seed(const Tensor& constant) {
  if (constant.size() < 2 || constant.size() > kMaxSeedElements) return false;
  const std::vector<double> numbers = constant.to_vector();
  return std::ranges::find(numbers, 0.0) != numbers.end();
}

class RoleFinder {
 public:
  explicit RoleFinder(const GraphData& graph)
      : graph_(graph),
        roles_(graph.values.size(), Role::value),
        sources_(graph.values.size()),
        seeds_(graph.values.size()) {
    for (const ValueId id : graph.constants) sources_[id] = id;
  }

  std::vector<Role> run() && {
    for (const Node& node : graph_.nodes) {
      if (!node.op->has_subgraphs()) add(node);
    }
    return std::move(roles_);
  }

 private:
  void add(const Node& node) {
    Role role = applies_chain_rule(node.op) ? Role::derivative : Role::value;
    // A product's other factor is a slope.
    const bool takes_values = role == Role::derivative || node.op->derivative.bilinear;
    bool reads_value = false;
    SmallVector<ValueId, 4> constants;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (!is_float(graph_.type(input).dtype()) || node.op->shape_only.has(i)) continue;
      if (const std::optional<ValueId> source = sources_[input]) {
        constants.push_back(*source);
      } else {
        role = std::max(role, roles_[input]);
        reads_value = reads_value || roles_[input] == Role::value;
      }
    }
    const bool only_moves = !node.op->derivative.linear.empty() && role == Role::value && !reads_value;
    if (only_moves && constants.size() == 1) sources_[node.first_output] = constants[0];
    if (reads_value && !takes_values) return;
    const std::optional<ValueId> cotangent = applies_chain_rule(node.op) ? sources_[node.inputs[0]] : std::nullopt;
    if (cotangent && is_seed(*cotangent)) role = Role::seeded;
    std::fill_n(roles_.begin() + node.first_output, node.outputs, role);
  }

  bool is_seed(ValueId constant) {
    std::optional<bool>& known = seeds_[constant];
    if (!known) known = could_be_seed(graph_.type(constant));
    return *known;
  }

  const GraphData& graph_;
  std::vector<Role> roles_;
  /// For a constant, itself. For a broadcast or a padding of one that was too large to fold, that constant.
  std::vector<std::optional<ValueId>> sources_;
  std::vector<std::optional<bool>> seeds_;
};

}  // namespace

std::vector<Role> find_roles(const GraphData& graph) { return RoleFinder(graph).run(); }

}  // namespace spool::detail
