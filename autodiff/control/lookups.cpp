#include "control/lookups.hpp"

#include "graph/marks.hpp"
#include "reverse/indexed_cotangent.hpp"
#include "reverse/recorder.hpp"

namespace spool::detail {
namespace {

// How much more than the table, or than the loop's own history, the stacked cotangents may take.
constexpr double kMaxGrowth = 16;

bool is_gather(const Node& node) { return node.op == &builtin<"Gather">() || node.op == &builtin<"GatherElements">(); }

// A size that is not known yet counts as 1.
double min_size(const Shape& shape) {
  double size = 1;
  for (const Dim dim : shape) size *= is_known(dim) ? static_cast<double>(dim) : 1;
  return size;
}

bool is_same_in_every_step(const GraphData& body, const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [&](Dim dim) {
    return is_known(dim) || std::any_of(body.inputs.begin(), body.inputs.end(), [&](ValueId input) {
             return std::count(body.type(input).shape().begin(), body.type(input).shape().end(), dim) > 0;
           });
  });
}

// The lookups of all the steps at once. The indices and the result have the steps as their first axis.
Var gather_for_all_steps(const Node& node, const Var& table, const Var& indices) {
  const Call call{*node.op, {&table, 1}, node.attrs};
  const int axis = static_cast<int>(call.axis());
  if (node.op == &builtin<"Gather">()) return move_axis(gather(table, indices, axis), axis, 0);
  const Var moved = move_axis(indices, 0, axis);
  const Var merged =
      reshape(moved, {shape_of(moved, 0, axis), extent(moved, axis, axis + 2), shape_of(moved, axis + 2)});
  return move_axis(reshape_like(gather_elements(table, merged, axis), moved), axis, 0);
}

}  // namespace

Lookups::Lookups(const Backward& scan, const ScanParts& parts)
    : scan_(scan), body_(*scan.graph("body")), first_capture_(parts.states + parts.sequences), covered_(scan.size()) {
  std::vector<bool> varies(body_.values.size()), wanted(body_.values.size());
  double history = 1;
  for (std::size_t i = 0; i < body_.inputs.size(); ++i) {
    varies[body_.inputs[i]] = i < first_capture_;
    wanted[body_.inputs[i]] = scan.wanted[i];
    if (i < first_capture_) history += min_size(body_.type(body_.inputs[i]).shape());
  }
  for (const ValueId output : std::span(body_.outputs).subspan(parts.states))
    history += min_size(body_.type(output).shape());

  const auto pays = [&](const Shape& table, const Shape& part) {
    if (!is_large(table)) return false;
    if (!is_known(table)) return true;
    const double whole = min_size(table), each = min_size(part);
    return 4 * each <= whole && (each <= kMaxGrowth * history || each * min_size({parts.length}) <= kMaxGrowth * whole);
  };
  const std::vector<bool> live = live_nodes(body_);
  for (std::size_t n = 0; n < body_.nodes.size(); ++n) {
    const Node& node = body_.nodes[n];
    for (const ValueId input : node.inputs) {
      for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
        varies[id] = varies[id] || varies[input];
        wanted[id] = wanted[id] || (wanted[input] && is_float(body_.type(id).dtype()));
      }
    }
    if (!live[n] || !is_gather(node) || varies[node.inputs[0]] || !wanted[node.inputs[0]]) continue;
    const Shape& part = body_.type(node.first_output).shape();
    if (pays(body_.type(node.inputs[0]).shape(), part) && is_same_in_every_step(body_, part)) nodes_.push_back(&node);
  }
  if (!nodes_.empty()) find_covered_inputs();
}

void Lookups::find_covered_inputs() {
  std::vector<bool> reached(body_.values.size());
  for (const ValueId output : body_.outputs) reached[output] = true;
  auto lookup = nodes_.rbegin();
  for (auto node = body_.nodes.rbegin(); node != body_.nodes.rend(); ++node) {
    if (lookup != nodes_.rend() && *lookup == &*node) {
      ++lookup;
    } else if (has_marked_output(*node, reached)) {
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (!node->op->shape_only.has(i)) reached[node->inputs[i]] = true;
      }
    }
  }
  for (std::size_t i = first_capture_; i < covered_.size(); ++i) covered_[i] = !reached[body_.inputs[i]];
}

Vars Lookups::step_vjp(std::span<const Var> inputs, std::span<const bool> wanted,
                       std::span<const Var> cotangents) const {
  Recorder recorder;
  Vars arguments(inputs.begin(), inputs.end()), watched;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (wanted[i]) watched.push_back(arguments[i] = recorder.watch(arguments[i]));
  }
  std::unordered_map<ValueId, Var> seen;
  for (const Node* node : nodes_) seen[node->inputs[1]] = seen[node->first_output] = {};
  const Vars results = Replay(body_)(arguments, [&](ValueId id, Var& var) {
    const auto entry = seen.find(id);
    if (entry == seen.end()) return;
    // The lookup's result is watched as a new input, so this tape sends no gradient to the table. Outer tapes still do.
    if (is_float(var.dtype())) var = recorder.watch(seen_by(recorder.id() - 1, var));
    entry->second = var;
  });
  recorder.finish();
  const std::size_t count = watched.size();
  for (const Node* node : nodes_) watched.push_back(seen[node->first_output]);
  const Vars vjps = recorder.backward(results, cotangents, watched);
  Vars all = sublist(vjps, 0, count);
  for (std::size_t k = 0; k < nodes_.size(); ++k) all.insert(all.end(), {seen[nodes_[k]->inputs[1]], vjps[count + k]});
  return all;
}

void Lookups::add_gradients(std::span<const Var> stacked, std::span<Var> gradients) const {
  if (nodes_.empty()) return;
  GraphData tables = body_;
  tables.outputs.clear();
  Vars cotangents;
  for (std::size_t k = 0; k < nodes_.size(); ++k) {
    tables.outputs.push_back(nodes_[k]->inputs[0]);
    cotangents.push_back(stacked[2 * k + 1]);
  }
  const auto look_up = [&](const Vars& inputs) {
    // The tables read only the captures, so it does not matter that the sequences are whole.
    Vars results = Replay(tables)(inputs);
    for (std::size_t k = 0; k < nodes_.size(); ++k)
      results[k] = gather_for_all_steps(*nodes_[k], results[k], stacked[2 * k]);
    return results;
  };
  SmallVector<bool, 8> wanted(scan_.wanted.begin(), scan_.wanted.end());
  std::fill_n(wanted.begin(), first_capture_, false);
  Vars vjps(gradients.size());
  distribute(vjp_of(look_up, scan_.inputs, wanted, cotangents), wanted, vjps);
  for (std::size_t i = first_capture_; i < gradients.size(); ++i) {
    if (wanted[i]) gradients[i] = gradients[i].defined() ? gradients[i] + vjps[i] : vjps[i];
  }
}

}  // namespace spool::detail
