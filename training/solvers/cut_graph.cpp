#include "solvers/cut_graph.hpp"

#include <spool/ops.hpp>

#include "core/axis_labels.hpp"
#include "core/builtins.hpp"
#include "dispatch/interpreter.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kMaxPieces = 16;
constexpr std::int64_t kMaxPieceHeight = 16, kMaxPieceWidth = 64;

class CompositeExpander final : public Interpreter {
 public:
  CompositeExpander() { activate(); }

  void process(const Call& call, Var* outputs) override {
    const OpDef& op = call.op;
    if (op.lower && op.is_differentiable() && !(op.derivative.vjp && op.uses_rules(call)))
      return apply_lowered(call, outputs);
    const auto outside = suspend();
    apply(call, outputs);
  }
};

Graph trace_without_composites(const Function& f, std::int64_t unknowns) {
  const auto expanded = [&](const Var& x) {
    const CompositeExpander expander;
    return f(x);
  };
  return trace(expanded, {{"unknowns", float64, {unknowns}}});
}

bool is_float_cast(const GraphData& graph, const Node& node) {
  return is_builtin<"Cast">(*node.op) && is_float(graph.type(node.inputs[0]).dtype()) &&
         is_float(graph.type(node.first_output).dtype());
}

}  // namespace

CutGraph::CutGraph(const Function& f, std::int64_t unknowns)
    : traced_(trace_without_composites(f, unknowns)),
      graph_(data_of(traced_)),
      roles_(graph_.values.size(), Role::flat),
      producers_(graph_.values.size()) {
  for (const ValueId constant : graph_.constants) roles_[constant] = Role::fixed;
  roles_[graph_.inputs[0]] = Role::copy;
  for (const Node& node : graph_.nodes) {
    const Role role = role_of(node);
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
      roles_[id] = is_float(graph_.type(id).dtype()) ? role : std::min(role, Role::flat);
      producers_[id] = &node;
    }
  }
}

CutGraph::Role CutGraph::role_of(const Node& node) const {
  const OpDef& op = *node.op;
  Role role = Role::fixed;
  bool copies = !op.structure.moved.empty();
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (op.shape_only.has(i)) continue;
    role = std::max(role, roles_[node.inputs[i]]);
    copies = copies && (op.structure.moved.has(i) || roles_[node.inputs[i]] == Role::fixed);
  }
  if (!op.is_differentiable()) return std::min(role, Role::flat);
  return role == Role::copy && !copies && !is_float_cast(graph_, node) ? Role::computed : role;
}

Call CutGraph::call_of(const Node& node, Vars& inputs) const {
  for (const ValueId input : node.inputs) inputs.emplace_back(graph_.type(input));
  return {*node.op, inputs, node.attrs, node.outputs};
}

std::vector<RowwisePiece> CutGraph::pieces() const {
  const auto has_fixed_shape = [](const Value& value) { return is_known(value.type.shape()); };
  const auto is_on_host = [](const Parameter& parameter) { return parameter.var.device().is_cpu(); };
  std::vector<ValueId> parts;
  if (graph_.has_effects || !graph_.device.is_cpu() || !std::ranges::all_of(graph_.parameters, is_on_host) ||
      !std::ranges::all_of(graph_.values, has_fixed_shape) || !split(graph_.outputs[0], parts)) {
    return {};
  }
  std::vector<RowwisePiece> pieces;
  for (const ValueId part : parts) {
    std::optional<RowwisePiece> piece = graph_.type(part).rank() > 0 ? follow_rows(part, 0) : std::nullopt;
    if (!piece) piece = follow_rows(part, RowwisePiece::kShared);
    if (!piece) return {};
    pieces.push_back(std::move(*piece));
  }
  return pieces;
}

// Looks through whatever only lays values end to end. False if there are too many.
bool CutGraph::split(ValueId value, std::vector<ValueId>& parts) const {
  std::size_t joins = 0;
  for (std::vector<ValueId> pending = {value}; !pending.empty() && parts.size() + joins <= 2 * kMaxPieces;) {
    const ValueId next = pending.back();
    pending.pop_back();
    const Node* const node = roles_[next] == Role::computed ? producers_[next] : nullptr;
    Vars inputs;
    if (node && (node->op->structure.kind == Structure::reshape || is_float_cast(graph_, *node))) {
      pending.push_back(node->inputs[0]);
    } else if (node && is_builtin<"Concat">(*node->op) && call_of(*node, inputs).axis() == 0) {
      pending.insert(pending.end(), std::make_reverse_iterator(node->inputs.end()),
                     std::make_reverse_iterator(node->inputs.begin()));
      ++joins;
    } else if (graph_.type(next).size() > 0) {
      parts.push_back(next);
    }
    if (pending.empty()) return parts.size() <= kMaxPieces;
  }
  return false;
}

// Walks back from a value to the copies that it is computed from.
std::optional<RowwisePiece> CutGraph::follow_rows(ValueId value, std::int64_t axis) const {
  const std::int64_t rows = axis == RowwisePiece::kShared ? 1 : graph_.type(value).shape()[axis];
  RowwisePiece piece{value, rows, graph_.type(value).size() / rows, 0, {}};
  if (piece.height > kMaxPieceHeight) return std::nullopt;
  std::vector<std::optional<std::int64_t>> axes(graph_.values.size());
  // False if the value's rows have already been needed along another axis.
  const auto need = [&](ValueId id, std::int64_t along) {
    if (roles_[id] < Role::copy || graph_.type(id).size() == 0) return true;
    if (roles_[id] == Role::copy && !axes[id]) {
      piece.inputs.push_back({id, along});
      piece.width += graph_.type(id).size() / (along == RowwisePiece::kShared ? 1 : rows);
    }
    return std::exchange(axes[id], along).value_or(along) == along && piece.width <= kMaxPieceWidth;
  };
  if (!need(value, axis)) return std::nullopt;
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    for (std::size_t j = 0; j < node->outputs; ++j) {
      const std::optional<std::int64_t> along = axes[node->first_output + j];
      if (!along || roles_[node->first_output + j] != Role::computed) continue;
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->op->shape_only.has(i) || roles_[node->inputs[i]] < Role::copy) continue;
        if (!need(node->inputs[i], input_axis(*node, i, j, *along))) return std::nullopt;
      }
    }
  }
  return piece;
}

// The axis of an input that lines up with that of an output, if there is one.
std::int64_t CutGraph::input_axis(const Node& node, std::size_t input, std::size_t output, std::int64_t axis) const {
  if (axis == RowwisePiece::kShared) return axis;
  Types results;
  for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id)
    results.push_back({graph_.type(id).dtype(), graph_.type(id).shape()});
  Vars inputs;
  const AxisLabels labels = label_axes(call_of(node, inputs), results);
  const Shape &from = dims(inputs[input]), &to = results[output].shape;
  for (std::int64_t k = 0; k < std::ssize(from); ++k) {
    const bool lines_up = node.op->structure.kind == Structure::reshape
                              ? product(from, 0, k) == product(to, 0, axis)
                              : labels.inputs[input][k] >= 0 && labels.inputs[input][k] == labels.outputs[output][axis];
    if (lines_up && from[k] == to[axis]) return k;
  }
  return RowwisePiece::kShared;
}

GraphData CutGraph::with_outputs(std::vector<ValueId> outputs) const {
  GraphData graph = graph_;
  graph.outputs = std::move(outputs);
  return graph;
}

Vars CutGraph::inputs_at(const RowwisePiece& piece, const Var& x) const {
  std::vector<ValueId> ids;
  for (const RowwisePiece::Input& input : piece.inputs) ids.push_back(input.value);
  return Replay(with_outputs(std::move(ids)))({&x, 1});
}

Var CutGraph::value_from(const RowwisePiece& piece, const Var& x, const Vars& inputs) const {
  return Replay(with_outputs({piece.value}))({&x, 1}, [&](ValueId id, Var& value) {
    const auto found = std::ranges::find(piece.inputs, id, &RowwisePiece::Input::value);
    if (found != piece.inputs.end()) value = inputs[found - piece.inputs.begin()];
  })[0];
}

// The copying nodes run again, on positions.
Vars CutGraph::sources_of(const RowwisePiece& piece) const {
  const EagerScope eagerly;
  std::vector<bool> is_needed(graph_.values.size());
  std::vector<const Node*> nodes;
  std::vector<ValueId> indices;
  for (const RowwisePiece::Input& input : piece.inputs) is_needed[input.value] = true;
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (!is_needed[node->first_output]) continue;
    nodes.push_back(&*node);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->op->shape_only.has(i)) continue;
      if (roles_[node->inputs[i]] == Role::copy) {
        is_needed[node->inputs[i]] = true;
      } else if (!node->op->structure.moved.has(i)) {
        indices.push_back(node->inputs[i]);
      }
    }
  }
  const Tensor& unknowns = graph_.type(graph_.inputs[0]);
  Vars values(graph_.values.size());
  const Vars fixed = Replay(with_outputs(indices))(Vars{zeros({}, float64).broadcast_to(unknowns.shape())});
  for (std::size_t k = 0; k < indices.size(); ++k) values[indices[k]] = fixed[k];
  values[graph_.inputs[0]] = cast(arange(unknowns.size()) + 1, int32);
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    Vars inputs;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      const bool is_read = roles_[id] == Role::copy ? values[id].defined()
                                                    : !node.op->structure.moved.has(i) && !node.op->shape_only.has(i);
      inputs.push_back(is_read ? values[id] : Var(zeros({}, int32).broadcast_to(graph_.type(id).shape())));
    }
    values[node.first_output] = is_float_cast(graph_, node) ? inputs[0] : (*node.op)(inputs, node.attrs);
  }
  Vars sources;
  for (const RowwisePiece::Input& input : piece.inputs) sources.push_back(values[input.value]);
  return sources;
}

}  // namespace spool::detail
