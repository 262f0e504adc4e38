#include "schedule/roles.hpp"

#include "core/builtins.hpp"
#include "tensor/elements.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

// A larger factor of a product is taken for weights.
constexpr std::int64_t kMaxSeedMatrix = 256;
// A larger constant is not worth fetching from a device.
constexpr std::int64_t kMaxFetchedSeed = 1 << 16;

// The seeds of a sparse Jacobian grow with its columns, so there is no limit on the host.
bool could_be_seed(const Tensor& constant) {
  if (constant.size() < 2 || (!constant.device().is_cpu() && constant.size() > kMaxFetchedSeed)) return false;
  const Tensor distinct = unbroadcast(constant).to(Device()).contiguous();
  return visit_float(distinct.dtype(), [&]<class T>(T zero) {
    const T *first = elements<T>(distinct), *last = first + distinct.size();
    return std::find(first, last, zero) != last;
  });
}

class RoleFinder {
 public:
  explicit RoleFinder(const GraphData& graph)
      : graph_(graph), roles_(graph.values.size()), sources_(graph.values.size()), seeds_(graph.values.size()) {
    for (const ValueId id : graph.constants) sources_[id] = id;
  }

  std::vector<Role> run() && {
    for (const Node& node : graph_.nodes) {
      if (!node.op->has_subgraphs()) add(node);
    }
    find_slopes();
    return std::move(roles_);
  }

 private:
  // Any other use keeps a value exact. A comparison could be a test for NaN, and a quotient shows the sign of a zero.
  void find_slopes() {
    std::vector<bool> is_exact(graph_.values.size());
    for (const ValueId output : graph_.outputs) is_exact[output] = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const OpDef& op = *node->op;
      Role& role = roles_[node->first_output];
      const bool multiplies = op.derivative.bilinear || is_builtin<"ChainMul", "AbsorbingMul">(op);
      const bool is_smooth = multiplies || !op.derivative.linear.empty() ||
                             is_builtin<"Add", "Sub", "Neg", "Mul", "Square", "Cube", "Sin", "Cos", "Exp", "Tanh">(op);
      const bool gives_one_float = node->outputs == 1 && is_float(graph_.type(node->first_output).dtype());
      role.is_only_slope = is_smooth && gives_one_float && !role.is_seeded && !is_exact[node->first_output];
      if (role.is_only_slope || (multiplies && role.is_derivative && role.is_seeded)) continue;
      for (const ValueId input : node->inputs) is_exact[input] = true;
    }
  }

  void add(const Node& node) {
    const OpDef& op = *node.op;
    const bool is_chain_rule = is_builtin<"ChainMul", "ChainDiv", "AbsorbingMul">(op),
               selects = is_builtin<"Where">(op);
    bool reads_derivative = false, reads_value = false, reads_seeded = false;
    SmallVector<ValueId, 4> constants;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (!is_float(graph_.type(input).dtype()) || op.shape_only.has(i)) continue;
      if (const std::optional<ValueId> source = sources_[input]) {
        constants.push_back(*source);
        // A seed first meets a slope, or the condition of a kink.
        reads_seeded = reads_seeded || ((selects || (is_chain_rule && i == 0)) && is_seed(*source));
      } else {
        (roles_[input].is_derivative ? reads_derivative : reads_value) = true;
        reads_seeded = reads_seeded || roles_[input].is_seeded;
      }
    }
    // It may also meet a small matrix first. That product's arithmetic stays exact, since it could be the user's.
    if (op.derivative.bilinear && reads_value && constants.size() == 1)
      reads_seeded = reads_seeded || (graph_.type(constants[0]).size() <= kMaxSeedMatrix && is_seed(constants[0]));
    const bool is_linear = !op.derivative.linear.empty();
    if (is_linear && constants.size() == 1 && !reads_derivative && !reads_value)
      sources_[node.first_output] = constants[0];
    // A product's other factor is a slope.
    const bool is_derivative = is_chain_rule || (reads_derivative && (!reads_value || op.derivative.bilinear));
    const bool keeps_zeros =
        is_derivative || is_linear || op.derivative.bilinear || selects || is_builtin<"Add", "Sub", "Neg">(op);
    std::fill_n(roles_.begin() + node.first_output, node.outputs, Role{is_derivative, reads_seeded && keeps_zeros});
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
