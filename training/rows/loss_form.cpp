// Each value gets a degree d: repeating every row of the batch k times would multiply it by kᵈ. A sum over the rows
// and their count have degree 1. The rest follows from the algebra, so a sum over a count is a mean however it is
// spelt.
#include "rows/loss_form.hpp"

#include <cmath>
#include <set>

#include "control/subgraphs.hpp"
#include "dispatch/inference.hpp"
#include "rows/flatten.hpp"

namespace spool::detail {
namespace {

struct Growth {
  double degree = 0;
  bool from_data = false;
  /// The constant zero, which has any degree.
  bool zero = false;
  /// How many elements were added up for each of the value's, where sizes are fixed.
  double addends = 1;
  /// The sum or mean over the rows that the value is, apart from a guard against zero.
  std::optional<ValueId> total;
  /// The total that the value is inversely proportional to.
  std::optional<ValueId> divisor;
};

bool reduces_by(const Node& node, Combiner combiner) {
  return node.op->structure.kind == Structure::reduction && node.op->structure.combiner == combiner;
}

bool is_product(const Node& node) { return is_builtin<"Mul", "ChainMul", "AbsorbingMul">(*node.op); }
bool is_quotient(const Node& node) { return is_builtin<"Div", "ChainDiv">(*node.op); }

class GrowthAnalysis {
 public:
  GrowthAnalysis(const GraphData& graph, const RowFlow& flow, Dim rows, const std::vector<Growth>& inputs)
      : graph_(graph), flow_(flow), rows_(rows), growth_(graph.values.size()) {
    if (!is_known(rows)) row_sizes_.insert(rows);
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      const Dim size = flow.values[id] ? graph.type(id).shape()[flow.values[id].axis] : 0;
      if (!is_known(size)) row_sizes_.insert(size);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) growth_[graph.inputs[i]] = inputs[i];
    for (const ValueId id : graph.constants) growth_[id].zero = constant(id) == 0.0;
    for (std::size_t n = 0; n < graph.nodes.size(); ++n) visit(graph.nodes[n], flow.nodes[n]);
  }

  const Growth& operator[](ValueId id) const { return growth_[id]; }

 private:
  std::optional<double> constant(ValueId id) const {
    if (!graph_.is_constant(id) || graph_.type(id).size() != 1) return {};
    return graph_.type(id).item();
  }

  double count_row_sizes(std::span<const Dim> sizes) const {
    return static_cast<double>(
        std::count_if(sizes.begin(), sizes.end(), [&](Dim d) { return row_sizes_.contains(d); }));
  }

  // The axes that run over the rows. A matrix of all pairs has two.
  double row_axes(ValueId id) const {
    return std::max(count_row_sizes(graph_.type(id).shape()), flow_.values[id] ? 1.0 : 0.0);
  }

  // The degree of the product of a list of sizes.
  double degree_of_sizes(ValueId id) const {
    const Tensor known = graph_.type(id).dtype() == int64 ? known_elements(graph_.type(id)) : Tensor();
    return known.defined() ? count_row_sizes(known.to_vector<Dim>()) : 0;
  }

  void visit(const Node& node, const NodeRows& rows) {
    bool from_data = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      from_data = from_data || (growth_[node.inputs[i]].from_data && !node.op->shape_only.has(i));
    if (passes_inputs_on(*node.op)) {
      visit_subgraphs(node, rows);
    } else if (node.op->structure.kind == Structure::custom_rule) {
      for (std::uint32_t j = 0; j < node.outputs; ++j) growth_[node.first_output + j] = growth_[node.inputs[j]];
    } else if (!node.inputs.empty()) {
      growth_[node.first_output] = of_result(node, rows);
    }
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
      growth_[id].from_data = from_data;
      const Shape& shape = graph_.type(id).shape();
      if (is_known(shape) && product(shape) == 1 && degree_of_sizes(id) > 0) growth_[id].degree = 1;
    }
  }

  Growth of_result(const Node& node, const NodeRows& rows) const {
    const ValueId first = node.inputs[0], last = node.inputs.back();
    const Growth& x = growth_[first];
    const Structure& structure = node.op->structure;
    const auto power = [&](double exponent) { return Growth{.degree = x.degree * exponent}; };
    if (is_product(node)) return multiplied(first, last);
    if (is_quotient(node)) return divided(x, last);
    if (is_builtin<"Reciprocal">(*node.op)) return divided({}, first);
    if (structure.kind == Structure::matrix_product) {
      const Shape& left = graph_.type(first).shape();
      const bool over_rows = rows.use == RowUse::reduced || row_sizes_.contains(left.back());
      return summed(node, multiplied(first, last), over_rows ? 1 : 0);
    }
    if (structure.kind == Structure::reduction) return of_reduction(node);
    if (structure.kind == Structure::cumulative && structure.combiner == Combiner::sum)
      return {.degree = x.degree + (rows.use == RowUse::ordered ? 1 : 0)};
    if (is_builtin<"Square">(*node.op)) return power(2);
    if (is_builtin<"Cube">(*node.op)) return power(3);
    if (is_builtin<"Sqrt">(*node.op)) return power(0.5);
    if (is_builtin<"Pow">(*node.op)) return power(constant(last).value_or(0));
    if (is_builtin<"Abs", "Relu">(*node.op)) return power(1);
    if (is_builtin<"Where">(*node.op)) return combined(node, std::span(node.inputs).subspan(1));
    if (is_builtin<"Add", "Sub", "Max", "Min", "Concat">(*node.op)) return combined(node, node.inputs);
    return structure.moved.has(0) || is_builtin<"Neg", "Cast">(*node.op) ? x : Growth();
  }

  Growth of_reduction(const Node& node) const {
    const ValueId input = node.inputs[0];
    const Growth& x = growth_[input];
    const double lost = row_axes(input) - row_axes(node.first_output);
    switch (node.op->structure.combiner) {
      case Combiner::sum: return summed(node, x, lost);
      case Combiner::mean: {
        Growth mean = summed(node, x, lost);
        mean.degree = x.degree;
        return mean;
      }
      case Combiner::norm: return {.degree = x.degree + lost / 2};
      case Combiner::product: return {.degree = degree_of_sizes(input)};
      case Combiner::max:
      case Combiner::min: return {.degree = x.degree};
      case Combiner::other: break;
    }
    return {};
  }

  Growth summed(const Node& node, Growth growth, double row_axes) const {
    const Shape &from = graph_.type(node.inputs[0]).shape(), &to = graph_.type(node.first_output).shape();
    if (is_known(from) && is_known(to) && product(to) > 0)
      growth.addends *= static_cast<double>(product(from)) / static_cast<double>(product(to));
    growth.degree += row_axes;
    if (row_axes > 0 || growth.total) growth.total = node.first_output;
    return growth;
  }

  // In a graph with a fixed batch size, the number of rows appears only as a constant.
  bool has_fixed_count(const Growth& sum) const { return is_known(rows_) && rows_ > 1 && sum.degree >= 1; }

  Growth multiplied(ValueId left, ValueId right) const {
    if (constant(left)) std::swap(left, right);
    const Growth &a = growth_[left], &b = growth_[right];
    Growth result{.degree = a.degree + b.degree, .addends = a.addends * b.addends};
    if (const auto scale = constant(right); scale && has_fixed_count(a)) {
      const auto undoes = [&](double count) { return std::abs(*scale * count - 1) < 1e-6; };
      if (undoes(static_cast<double>(rows_)) || undoes(a.addends)) --result.degree;
    }
    if (!a.divisor != !b.divisor) result.divisor = a.divisor ? a.divisor : b.divisor;
    if (!a.from_data != !b.from_data) result.total = a.from_data ? a.total : b.total;
    return result;
  }

  Growth divided(const Growth& a, ValueId denominator) const {
    const Growth& b = growth_[denominator];
    Growth result{.degree = a.degree - b.degree, .addends = a.addends};
    const std::optional<double> count = constant(denominator);
    if (count && has_fixed_count(a) && std::fmod(*count, static_cast<double>(rows_)) == 0) --result.degree;
    if (!b.from_data) {
      result.total = a.total;
      result.divisor = a.divisor;
    } else if (!a.divisor && !b.divisor) {
      result.divisor = b.total;
    }
    return result;
  }

  // For sums and choices of values. In a large batch the highest degree decides.
  Growth combined(const Node& node, std::span<const ValueId> operands) const {
    std::optional<Growth> result;
    std::vector<std::optional<ValueId>> totals;
    for (const ValueId id : operands) {
      const Growth& operand = growth_[id];
      if (operand.zero) continue;
      if (operand.from_data) totals.push_back(operand.total);
      if (!result) result = operand;
      result->degree = std::max(result->degree, operand.degree);
      if (result->divisor != operand.divisor) result->divisor.reset();
    }
    if (!result) return {};
    const bool all_totals = !totals.empty() && std::count(totals.begin(), totals.end(), std::nullopt) == 0;
    result->total = !all_totals ? std::nullopt : totals.size() == 1 ? totals[0] : node.first_output;
    if (is_builtin<"Max", "Min">(*node.op)) result->divisor.reset();
    return *result;
  }

  void visit_subgraphs(const Node& node, const NodeRows& rows) {
    const std::vector<const GraphData*> subgraphs = subgraphs_of(node);
    if (rows.subgraphs.empty() && rows.use == RowUse::ordered) return visit_loop_over_rows(node, *subgraphs[0]);
    for (std::size_t k = 0; k < subgraphs.size(); ++k) {
      const GraphData& body = *subgraphs[k];
      const std::span<const ValueId> arguments = std::span(node.inputs).last(body.inputs.size());
      // The subgraph has its own value ids, so a total inside it maps back to this graph only if it is one of the
      // subgraph's inputs.
      std::vector<Growth> inputs;
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        const Growth& outer = growth_[arguments[i]];
        inputs.push_back({.degree = outer.degree, .from_data = outer.from_data, .zero = outer.zero});
        if (outer.total) inputs.back().total = body.inputs[i];
      }
      const RowFlow flow =
          rows.subgraphs.empty() ? follow_rows(body, {}, rows_, RowPurpose::describe) : rows.subgraphs[k];
      const GrowthAnalysis inner(body, flow, rows_, inputs);
      for (std::uint32_t j = 0; j < node.outputs; ++j) {
        const Growth& result = inner[body.outputs[j]];
        Growth& own = growth_[node.first_output + j];
        if (result.zero) continue;
        own.degree = k == 0 ? result.degree : std::max(own.degree, result.degree);
        if (result.total && node.op->control_flow != ControlFlow::branch) own.total = node.first_output + j;
        const auto input = std::find(body.inputs.begin(), body.inputs.end(), result.divisor);
        if (input != body.inputs.end()) own.divisor = growth_[arguments[input - body.inputs.begin()]].total;
      }
    }
  }

  // A state that each row adds to is a sum over them.
  void visit_loop_over_rows(const Node& node, const GraphData& body) {
    const Vars inputs = abstract_inputs(graph_, node);
    const std::size_t states = ScanParts({*node.op, inputs, node.attrs, node.outputs}).states;
    for (const Node& step : body.nodes) {
      for (std::size_t j = 0; j < states && is_builtin<"Add", "Sub">(*step.op); ++j) {
        const bool adds_to_state = step.inputs[0] == body.inputs[j] || step.inputs[1] == body.inputs[j];
        if (step.first_output != body.outputs[j] || !adds_to_state) continue;
        growth_[node.first_output + j] = {.degree = 1, .total = node.first_output + j};
      }
    }
  }

  const GraphData& graph_;
  const RowFlow& flow_;
  Dim rows_;
  /// The named sizes that grow in step with the rows.
  std::set<Dim> row_sizes_;
  std::vector<Growth> growth_;
};

// Takes the loss apart at its sums and scalings, until each piece is a weighted mean or has none in it.
std::vector<LossTerm> weighted_terms(const GraphData& graph, const GrowthAnalysis& growth) {
  // Several tasks may each have a weighted mean, side by side in one value. Zero stands for a named size.
  const auto count = [&](ValueId id) { return is_known(graph.type(id).shape()) ? graph.type(id).size() : 0; };
  const auto weight_of = [&](ValueId id) -> std::optional<ValueId> {
    const std::optional<ValueId> weight = growth[id].divisor;
    if (!weight || count(id) == 0 || count(id) != count(*weight) || growth[id].degree != 0) return {};
    return growth[*weight].degree == 0 || growth[*weight].degree == 1 ? weight : std::nullopt;
  };
  std::vector<bool> has_weights(graph.values.size());
  const auto can_split = [&](const Node& node) {
    const ValueId a = node.inputs[0], b = node.inputs.back();
    const auto is_alike = [&](ValueId id) { return count(id) == count(node.first_output); };
    const auto scales = [&](ValueId term, ValueId factor) {
      return has_weights[term] && is_alike(term) && !growth[factor].from_data &&
             (count(factor) == 1 || is_alike(factor));
    };
    if (is_builtin<"Add", "Sub">(*node.op)) return is_alike(a) && is_alike(b) && (has_weights[a] || has_weights[b]);
    if (is_product(node)) return scales(a, b) || scales(b, a);
    if (is_quotient(node)) return scales(a, b);
    if (reduces_by(node, Combiner::sum) || reduces_by(node, Combiner::mean))
      return has_weights[a] && count(node.first_output) == 1;
    return has_weights[a] &&
           (node.op->structure.kind == Structure::reshape || is_builtin<"Neg", "Cast", "Identity">(*node.op));
  };
  std::vector<const Node*> splits(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id)
      has_weights[id] = weight_of(id).has_value();
    if (has_weights[node.first_output] || node.inputs.empty() || !can_split(node)) continue;
    has_weights[node.first_output] = true;
    splits[node.first_output] = &node;
  }
  if (!has_weights[graph.outputs[0]]) return {};

  std::vector<LossTerm> terms, pending{{graph.outputs[0]}};
  while (!pending.empty()) {
    LossTerm term = std::move(pending.back());
    pending.pop_back();
    const Node* node = splits[term.value];
    if (!node) {
      term.weight = weight_of(term.value);
      term.weight_is_mean = term.weight && growth[*term.weight].degree == 0;
      terms.push_back(std::move(term));
      continue;
    }
    ValueId a = node->inputs[0], b = node->inputs.back();
    if (is_product(*node) && !has_weights[a]) std::swap(a, b);
    if (is_product(*node)) term.factors.push_back(b);
    if (is_quotient(*node)) term.divisors.push_back(b);
    if (is_builtin<"Neg">(*node->op)) term.scale = -term.scale;
    if (reduces_by(*node, Combiner::mean)) term.scale /= static_cast<double>(count(a));
    if (is_builtin<"Add", "Sub">(*node->op))
      pending.push_back({b, is_builtin<"Sub">(*node->op) ? -term.scale : term.scale, term.factors, term.divisors});
    term.value = a;
    pending.push_back(std::move(term));
  }
  return terms;
}

}  // namespace

LossForm form_of_loss(const GraphData& graph, const BatchLayout& layout) {
  const RowFlow flow = follow_rows(graph, layout.axes, layout.size, RowPurpose::describe);
  std::vector<Growth> inputs;
  for (const RowAxis& axis : layout.axes) inputs.push_back({.from_data = static_cast<bool>(axis)});
  const GrowthAnalysis growth(graph, flow, layout.size, inputs);
  if (growth[graph.outputs[0]].degree >= 1) return {.summed = true};
  return {.terms = weighted_terms(graph, growth)};
}

}  // namespace spool::detail
