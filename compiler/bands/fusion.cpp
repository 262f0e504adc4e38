#include "bands/fusion.hpp"

#include <numeric>

#include "bands/scores.hpp"
#include "core/shapes.hpp"
#include "graph/tracer.hpp"
#include "modes/retrace.hpp"

namespace spool::detail {
namespace {

// A transposed band of longer rows is slow to read, since its columns share a few sets of the cache.
constexpr Dim kMaxTransposedColumns = 256;

// One new node: the results that can be computed together, and all the scores and masks that they need.
class BandedNode {
 public:
  struct Input {
    /// It is a row of ones if there is no value.
    std::optional<ValueId> value;
    Shape shape;
    bool is_transposed = false;

    friend bool operator==(const Input&, const Input&) = default;
  };

  /// `available` are the scores that earlier nodes have stored.
  BandedNode(const Scores& scores, const ViewIndex& index, std::span<const Node* const> results,
             const std::set<ValueId>& available)
      : body(scores.empty_body()), scores_(scores), index_(index), available_(available) {
    MatrixTable each(body.matrices);
    std::iota(each.begin(), each.end(), 0);
    for (const Node* result : results) {
      const ValueId id = result->first_output;
      const std::size_t n = scores.sinks.contains(result) ? add_sink(*result, each) : add_value(id, each);
      body.nodes[n].output = outputs.size();
      outputs.push_back(id);
      Shape shape = index.shape(id);
      if (transposed_outputs.contains(id)) std::swap(shape.back(), shape[shape.size() - 2]);
      body.outputs.push_back({index.graph.type(id).dtype(), shape});
    }
  }

  BandBody body;
  std::vector<Input> inputs;
  std::vector<ValueId> outputs;
  /// Those of which the node gives the transpose.
  std::set<ValueId> transposed_outputs;

 private:
  // Which matrix of an operand each matrix of a node's result reads.
  MatrixTable broadcast_table(const Shape& operand, const Shape& result, const MatrixTable& matrices) const {
    const Shape own = scores_.matrices_of(operand).batch, whole = scores_.matrices_of(result).batch;
    const Shape steps = broadcast_strides(own, contiguous_strides(own), whole);
    MatrixTable table;
    for (const std::int64_t matrix : matrices) table.push_back(offset_at(matrix, whole, steps, whole.size()));
    return table;
  }

  BandOperand outside(const Input& input, int row_axis, MatrixTable table, bool is_vector = false) {
    const std::size_t position = std::ranges::find(inputs, input) - inputs.begin();
    if (position == inputs.size()) inputs.push_back(input);
    return {.source = position,
            .is_input = true,
            .row_axis = row_axis,
            .is_vector = is_vector,
            .matrices = std::move(table)};
  }

  // `row_axis` is for a value that no band computes.
  BandOperand operand(const Node& node, std::size_t i, int row_axis, const MatrixTable& matrices) {
    const ValueId id = node.inputs[i];
    const Shape& given = index_.shape(id);
    const bool is_vector = is_builtin<"CrossEntropy", "CrossEntropyGradient">(*node.op) && product(given) == body.rows;
    const Matrices own = scores_.matrices_of(is_vector ? concatenated(given, {1}) : given);
    MatrixTable table = broadcast_table(given, index_.shape(node.first_output), matrices);
    if (scores_.computes(id) && !available_.contains(index_.bases[id]) &&
        (row_axis == 0 || scores_.values.contains(index_.bases[id]))) {
      const Scores::Reading reading = scores_.reading_of(id).value_or(Scores::Reading());
      for (std::int64_t& matrix : table) matrix = reading.matrices[matrix];
      return {.source = add_value(index_.bases[id], table), .is_input = false, .is_transposed = reading.is_transposed};
    }
    const bool is_shared_row = row_axis == 0 && own.rows == 1;
    return outside({id, concatenated(own.batch, {own.rows, own.columns})},
                   is_shared_row ? BandOperand::kWhole : row_axis, std::move(table), is_vector);
  }

  BandNode node_for(const Node& node, const MatrixTable& matrices) const {
    const Matrices result = scores_.matrices_of(index_.shape(node.first_output));
    return {node.op,
            node.attrs,
            node.origin,
            {},
            index_.graph.type(node.first_output).dtype(),
            {result.rows, result.columns},
            matrices};
  }

  // For a node whose rows are those of the scores. A product's other operands serve every row.
  std::size_t add_by_rows(const Node& node, BandNode made) {
    const bool is_random = is_builtin<"Random">(*node.op);
    for (std::size_t i = 0; i < (is_random ? 1 : node.inputs.size()); ++i)
      made.operands.push_back(operand(node, i, is_product(node) && i > 0 ? BandOperand::kWhole : 0, made.matrices));
    body.nodes.push_back(std::move(made));
    return body.nodes.size() - 1;
  }

  std::size_t add_value(ValueId id, const MatrixTable& matrices) {
    if (const auto known = added_.find({id, matrices}); known != added_.end()) return known->second;
    const Node& node = *index_.producers[id];
    BandNode made = node_for(node, matrices);
    made.is_mask = scores_.masks.contains(id);
    return added_[{id, matrices}] = add_by_rows(node, std::move(made));
  }

  std::size_t add_sink(const Node& node, const MatrixTable& matrices) {
    BandNode made = node_for(node, matrices);
    const bool is_first = scores_.values.contains(index_.bases[node.inputs[0]]);
    if (is_builtin<"CrossEntropy">(*node.op)) made.shape = {body.rows};
    if (is_builtin<"ExpandGradient">(*node.op)) {
      made.op = &builtin<"MatMul">();
      made.attrs = {};
      made.operands = {outside({std::nullopt, {1, body.rows}}, 1, {0}), operand(node, 0, 0, matrices)};
    } else if (is_first && !scores_.reading_of(node.inputs[0]).value_or(Scores::Reading()).is_transposed) {
      return add_by_rows(node, std::move(made));
    } else {
      made.operands = {operand(node, 0, 1, matrices), operand(node, 1, 0, matrices)};
      if (is_first && !scores_.is_flat() && body.columns > kMaxTransposedColumns) transpose_product(node, made);
    }
    made.accumulates = true;
    body.nodes.push_back(std::move(made));
    return body.nodes.size() - 1;
  }

  // aᵀ · b is the transpose of bᵀ · a.
  void transpose_product(const Node& node, BandNode& made) {
    for (BandOperand& own : made.operands) {
      own.is_transposed = !own.is_transposed;
      if (!own.is_input) continue;
      Input input = inputs[own.source];
      input.is_transposed = true;
      own = outside(input, 1 - own.row_axis, own.matrices);
    }
    std::swap(made.operands[0], made.operands[1]);
    std::swap(made.shape[0], made.shape[1]);
    transposed_outputs.insert(node.first_output);
  }

  const Scores& scores_;
  const ViewIndex& index_;
  const std::set<ValueId>& available_;
  std::map<std::pair<ValueId, MatrixTable>, std::size_t> added_;
};

// A node of the graph, or a new one.
struct OrderedNode {
  const Node* node;
  const OpDef* banded = nullptr;
  std::vector<BandedNode::Input> inputs = {};
  std::vector<ValueId> outputs = {};
  std::set<ValueId> transposed_outputs = {};
};

// Puts new nodes in place of those that work on one tensor of scores. Results share a node for as long as none of them
// needs, by way of other nodes, what an earlier one gives. Whatever reads the earlier ones then waits for that node.
class Regrouping {
 public:
  Regrouping(const Scores& scores, const ViewIndex& index, std::list<OpDef>& operators)
      : scores_(scores), index_(index), operators_(operators) {}

  std::vector<OrderedNode> run(std::vector<OrderedNode> order) && {
    for (OrderedNode& next : order) {
      const Node* node = next.node;
      const bool is_own = !next.banded && (scores_.values.contains(node->first_output) || scores_.sinks.contains(node));
      is_own ? add_own(*node) : add_other(std::move(next));
    }
    close();
    return std::move(order_);
  }

 private:
  void add_own(const Node& node) {
    const ValueId id = node.first_output;
    const bool must_wait = std::ranges::any_of(node.inputs, [&](ValueId input) {
      const ValueId base = index_.bases[input];
      return scores_.values.contains(base) ? blocked_.contains(base) : waiting_.contains(input);
    });
    if (!scores_.sinks.contains(&node) && !scores_.stored.contains(id)) {
      if (must_wait) blocked_.insert(id);
      return;
    }
    if (must_wait) close();
    results_.push_back(&node);
    waiting_.insert(id);
    before_last_result_ = pending_.size();
  }

  void add_other(OrderedNode next) {
    if (results_.empty()) return order_.push_back(std::move(next));
    const auto waits = [&](ValueId id) { return waiting_.contains(id); };
    const bool must_wait =
        next.banded
            ? std::ranges::any_of(next.inputs, [&](const auto& input) { return input.value && waits(*input.value); })
            : std::ranges::any_of(next.node->inputs, waits);
    if (must_wait) waiting_.insert(next.outputs.begin(), next.outputs.end());
    for (std::uint32_t j = 0; must_wait && !next.banded && j < next.node->outputs; ++j)
      waiting_.insert(next.node->first_output + j);
    pending_.emplace_back(std::move(next), must_wait);
  }

  void close() {
    if (results_.empty()) return;
    BandedNode made(scores_, index_, results_, available_);
    const bool is_gradient = std::ranges::any_of(made.body.nodes, [](const BandNode& node) {
      return is_builtin<"SoftmaxGradient", "CrossEntropyGradient">(*node.op);
    });
    operators_.push_back(
        banded_operator(text("{}{}", scores_.is_flat() ? "LogitsLoss" : "Attention", is_gradient ? "Gradient" : ""),
                        std::move(made.body)));
    const auto middle = pending_.begin() + static_cast<std::ptrdiff_t>(before_last_result_);
    const auto first_later =
        std::stable_partition(pending_.begin(), middle, [](const auto& entry) { return !entry.second; });
    available_.insert(made.outputs.begin(), made.outputs.end());
    pending_.insert(first_later,
                    {{results_[0], &operators_.back(), made.inputs, made.outputs, made.transposed_outputs}, false});
    for (auto& entry : pending_) order_.push_back(std::move(entry.first));
    pending_.clear();
    results_.clear();
    waiting_.clear();
    blocked_.clear();
  }

  const Scores& scores_;
  const ViewIndex& index_;
  std::list<OpDef>& operators_;
  std::vector<OrderedNode> order_;
  std::set<ValueId> available_;

  /// The results of the open node, and the other nodes since its first, with whether each must come after it.
  std::vector<const Node*> results_;
  std::vector<std::pair<OrderedNode, bool>> pending_;
  std::size_t before_last_result_ = 0;
  /// The values that come from the open node, and the scores that need one of those.
  std::set<ValueId> waiting_, blocked_;
};

void apply_banded(const OrderedNode& next, const GraphData& graph, Vars& values) {
  Vars inputs;
  for (const BandedNode::Input& input : next.inputs) {
    const Var value = input.value ? values[*input.value] : Var(ones(input.shape, graph.type(next.outputs[0]).dtype()));
    const Var matrices = dims(value) == input.shape ? value : reshape(value, input.shape);
    inputs.push_back(input.is_transposed ? matrix_transpose(matrices) : matrices);
  }
  const Vars results = next.banded->apply_all(inputs, {}, next.outputs.size());
  for (std::size_t j = 0; j < results.size(); ++j)
    values[next.outputs[j]] =
        next.transposed_outputs.contains(next.outputs[j]) ? matrix_transpose(results[j]) : results[j];
}

GraphData traced_in(const std::vector<OrderedNode>& order, const GraphData& graph) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars values(graph.values.size());
  for (const ValueId input : graph.inputs) values[input] = tracer.add_input({}, graph.type(input));
  for (const ValueId constant : graph.constants) values[constant] = tracer.add_constant({}, graph.type(constant));
  for (const OrderedNode& next : order) {
    const Node& node = *next.node;
    const Scoped origin(context.origin, &node.origin);
    if (next.banded) {
      apply_banded(next, graph, values);
    } else if (const Vars inputs = values_at(values, node.inputs); std::ranges::all_of(inputs, &Var::defined)) {
      // The others are views of scores that are no longer stored.
      apply({*node.op, inputs, node.attrs, node.outputs}, &values[node.first_output]);
    }
  }
  GraphData fused = tracer.finish(values_at(values, graph.outputs));
  prune(fused);
  return fused;
}

}  // namespace

std::list<OpDef> fuse_bands(GraphData& specialized) {
  const auto is_anchor = [](const Node& node) { return is_builtin<"Softmax", "CrossEntropy">(*node.op); };
  std::list<OpDef> operators;
  // Operators with effects must keep their order.
  if (specialized.has_effects || std::ranges::none_of(specialized.nodes, is_anchor)) return operators;
  const ViewIndex index(specialized);
  std::vector<OrderedNode> order;
  for (const Node& node : specialized.nodes) order.push_back({&node});
  std::set<const Node*> claimed;
  for (const Node& node : specialized.nodes) {
    const std::optional<Scores> scores = is_anchor(node) ? Scores::around(node, index, claimed) : std::nullopt;
    if (!scores) continue;
    order = Regrouping(*scores, index, operators).run(std::move(order));
    claimed.insert(scores->sinks.begin(), scores->sinks.end());
    for (const ValueId value : scores->values) claimed.insert(index.producers[value]);
  }
  if (!operators.empty()) specialized = traced_in(order, specialized);
  return operators;
}

}  // namespace spool::detail
