#include "rows/layout.hpp"

#include <cctype>

#include "graph/marks.hpp"

namespace spool::detail {
namespace {

// A size of the inputs that may be the batch's, and what the graph does along it.
struct BatchCandidate {
  BatchLayout layout;
  std::string name;
  RowFlow flow;
  /// Whether the size is reduced while another named size remains, as the steps of each sequence are.
  bool pooled = false;
  /// Whether each of its positions has parameters of its own, as features do.
  bool weighted = false;

  bool is_first() const { return std::find(layout.axes.begin(), layout.axes.end(), RowAxis{0}) != layout.axes.end(); }
  bool is_ordered() const { return flow.use == RowUse::ordered && layout.size != 1; }
  bool is_independent() const { return layout.size == 1 || (flow.use <= RowUse::reduced && !weighted); }
  auto merit() const {
    const auto unfed = std::count(layout.axes.begin(), layout.axes.end(), RowAxis());
    return std::tuple(-unfed, !pooled, is_independent(), is_first());
  }
};

class LayoutChooser {
 public:
  explicit LayoutChooser(const GraphData& graph) : graph_(graph), only_weights_(graph.values.size()) {
    std::vector<bool> from_data(graph.values.size());
    for (const ValueId id : graph.inputs) from_data[id] = true;
    for (const Parameter& parameter : graph.parameters)
      only_weights_[parameter.value] = is_float(parameter.var.dtype());
    mark_readers(graph, from_data);
    mark_readers(graph, only_weights_);
    for (ValueId id = 0; id < from_data.size(); ++id) only_weights_[id] = only_weights_[id] && !from_data[id];
  }

  BatchLayout choose(const std::string& name, std::int64_t batch) const {
    const std::vector<BatchCandidate> named = grouped(named_sizes());
    std::vector<std::string> names;
    for (const BatchCandidate& candidate : named) {
      if (name.empty() ? says_batch(candidate.name) : candidate.name == name) return candidate.layout;
      if (!candidate.name.empty()) names.push_back(candidate.name);
    }
    if (!name.empty()) fail("the loss's inputs have no size named \"{}\"{}", name, suggestion(name, names));

    const BatchCandidate* best = nullptr;
    bool names_first = false;
    for (const BatchCandidate& candidate : named) {
      names_first = names_first || candidate.is_first();
      if (candidate.is_ordered() || !(candidate.is_first() || candidate.is_independent())) continue;
      if (!best || candidate.merit() > best->merit()) best = &candidate;
    }
    if (best && names_first) return best->layout;

    const std::vector<BatchCandidate> fixed = grouped(fixed_sizes());
    if (named.empty() && fixed.empty())
      fail("the loss depends on no input that has rows, so there is nothing to feed data to");
    const auto find = [&](const auto& test) {
      const auto found = std::find_if(fixed.begin(), fixed.end(), test);
      return found == fixed.end() ? nullptr : &*found;
    };
    const BatchCandidate* first = names_first ? nullptr : find([](auto& each) { return each.is_first(); });
    const auto suits = [&](const BatchCandidate& each) {
      return each.is_independent() && (batch == 0 || batch == each.layout.size);
    };
    if (first && suits(*first) && (!first->pooled || first->layout.size == 1)) return first->layout;
    if (best) return best->layout;
    const BatchCandidate* second = find([&](auto& each) { return !each.is_first() && suits(each); });
    if (first && !first->is_ordered() && !(second && (first->weighted || batch == second->layout.size)))
      return first->layout;
    return second ? second->layout : BatchLayout{RowAxes(graph_.inputs.size())};
  }

 private:
  static bool says_batch(std::string name) {
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
    return name.find("batch") != std::string::npos;
  }

  const Shape& input_shape(std::size_t i) const { return graph_.type(graph_.inputs[i]).shape(); }

  BatchCandidate examined(BatchLayout layout) const {
    const auto name = graph_.size_names.find(layout.size);
    BatchCandidate candidate{std::move(layout), name == graph_.size_names.end() ? "" : name->second};
    candidate.flow = follow_rows(graph_, candidate.layout.axes, candidate.layout.size, RowPurpose::describe);
    for (std::size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const NodeRows& rows = candidate.flow.nodes[n];
      if (rows.use == RowUse::reduced && !is_known(graph_.type(node.first_output).shape())) candidate.pooled = true;
      for (std::size_t i = 0; i < rows.inputs.size(); ++i) {
        const bool is_fixed = rows.inputs[i] && is_known(graph_.type(node.inputs[i]).shape()[rows.inputs[i].axis]);
        if (is_fixed && only_weights_[node.inputs[i]]) candidate.weighted = true;
      }
    }
    // An input with the size twice, such as a matrix of distances, cannot be cut along one axis.
    for (std::size_t i = 0; i < graph_.inputs.size() && !is_known(candidate.layout.size); ++i) {
      if (std::count(input_shape(i).begin(), input_shape(i).end(), candidate.layout.size) > 1)
        candidate.flow.use = RowUse::ordered;
    }
    return candidate;
  }

  std::vector<BatchLayout> named_sizes() const {
    std::vector<BatchLayout> layouts;
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      for (std::int64_t axis = 0; axis < std::ssize(input_shape(i)); ++axis) {
        const Dim size = input_shape(i)[axis];
        if (is_known(size)) continue;
        auto layout = std::find_if(layouts.begin(), layouts.end(), [&](auto& each) { return each.size == size; });
        if (layout == layouts.end()) layout = layouts.insert(layout, {RowAxes(graph_.inputs.size()), size});
        if (!layout->axes[i]) layout->axes[i] = {axis};
      }
    }
    return layouts;
  }

  // A fixed batch is an input's first axis, or follows the steps as its second.
  std::vector<BatchLayout> fixed_sizes() const {
    std::vector<BatchLayout> layouts;
    for (const std::int64_t axis : {0, 1}) {
      for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
        if (axis >= std::ssize(input_shape(i)) || input_shape(i)[axis] <= 0) continue;
        layouts.push_back({RowAxes(graph_.inputs.size()), input_shape(i)[axis]});
        layouts.back().axes[i] = {axis};
      }
    }
    return layouts;
  }

  // Two sizes are the same batch if some value has both along one axis. So are two leading sizes that never meet in any
  // value.
  static bool are_same_batch(const BatchCandidate& a, const BatchCandidate& b) {
    if ((is_known(a.layout.size) || is_known(b.layout.size)) && a.layout.size != b.layout.size) return false;
    bool aligned = false;
    for (std::size_t id = 0; id < a.flow.values.size(); ++id) {
      if (!a.flow.values[id] || !b.flow.values[id]) continue;
      if (a.flow.values[id].axis != b.flow.values[id].axis) return false;
      aligned = true;
    }
    return aligned || (a.is_first() && b.is_first() && !b.is_ordered() && !b.weighted);
  }

  // Each of the layouts, extended by the inputs of the layouts that are the same batch.
  std::vector<BatchCandidate> grouped(const std::vector<BatchLayout>& layouts) const {
    std::vector<BatchCandidate> alone, groups;
    for (const BatchLayout& layout : layouts) alone.push_back(examined(layout));
    for (const BatchCandidate& candidate : alone) {
      BatchLayout layout = candidate.layout;
      for (const BatchCandidate& other : alone) {
        if (&other == &candidate || !are_same_batch(candidate, other)) continue;
        for (std::size_t i = 0; i < layout.axes.size(); ++i) {
          if (!layout.axes[i]) layout.axes[i] = other.layout.axes[i];
        }
      }
      groups.push_back(layout.axes == candidate.layout.axes ? candidate : examined(layout));
    }
    return groups;
  }

  const GraphData& graph_;
  /// The values that come from float parameters, and from no input.
  std::vector<bool> only_weights_;
};

}  // namespace

BatchLayout choose_layout(const GraphData& graph, const std::string& name, std::int64_t batch) {
  return LayoutChooser(graph).choose(name, batch);
}

}  // namespace spool::detail
