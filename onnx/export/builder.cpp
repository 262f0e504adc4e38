#include "export/builder.hpp"

#include "dispatch/inference.hpp"
#include "dispatch/parameters.hpp"
#include "export/rule.hpp"
#include "modes/retrace.hpp"
#include "passes/specialize.hpp"
#include "tensor/elements.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail::exporting {
namespace {

constexpr std::size_t kMaxPlacesListed = 20;

Type type_of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

std::string constant_key(const Tensor& tensor) {
  if (tensor.size() > kMaxKnownElements) return to_text(reinterpret_cast<std::uintptr_t>(&header(tensor)));
  return describe(tensor.dtype(), tensor.shape()) + elements_of(tensor).joined();
}

Vars translated(const Export& node) {
  if (const auto entry = rules().find(node.op.name); entry != rules().end()) return entry->second(node);
  // A user's composite has no rule, and is exported through its lowering. An operator with a kernel is not, because its
  // lowering may apply the same operator again.
  if (node.op.control_flow == ControlFlow::solver)
    fail("it has no ONNX form: give odeint fixed steps, with OdeOptions::steps");
  if (!node.op.lower || node.op.execution.bind) fail("it has no ONNX form");
  return lower(node);
}

// Whether importing these nodes gives the same operator again.
bool round_trips(const OpDef& op, std::span<const OnnxNode> nodes) {
  if (!rules().contains(op.name) || op.has_subgraphs() || has_ties(op)) return false;
  return op.name == "Identity" || (nodes.size() == 1 && nodes[0].op == op.name);
}

}  // namespace

const std::map<std::string_view, Translate>& rules() {
  static const auto table = [] {
    std::map<std::string_view, Translate> all;
    for (const Rules& group : {elementwise_rules(), function_rules(), narrow_rules(), reduction_rules(), shape_rules(),
                               network_rules(), control_rules(), mapped_rules(), definition_rules()})
      all.insert(group.begin(), group.end());
    return all;
  }();
  return table;
}

bool has_half_values(const GraphData& graph) {
  const auto has_half = [](const GraphData& own) {
    return std::ranges::any_of(own.values, [](const Value& value) { return is_half(value.type.dtype()); });
  };
  return has_half(graph) || any_node(graph, [&](const Node& node) {
           return std::ranges::any_of(node.attrs.items(), [&](const Attr& attr) {
             const auto* subgraph = std::get_if<Subgraph>(&attr.value);
             return subgraph && has_half(**subgraph);
           });
         });
}

Translation Builder::translate(const GraphData& graph) {
  const EagerScope eager;
  Builder builder;
  Translation& result = builder.result_;
  for (const Value& value : graph.values) builder.names_.insert(value.name);
  Vars arguments;
  for (const ValueId input : graph.inputs) {
    arguments.push_back(builder.add_value(type_of(graph.type(input)), graph.values[input].name));
    result.body.inputs.push_back(slot_of(arguments.back()));
    result.inputs.push_back(port_of(graph, input));
  }
  // Parameters enter as further arguments, and their updates leave as further outputs.
  std::vector<Port> ports;
  for (const ValueId output : graph.outputs) ports.push_back(port_of(graph, output));
  // Import widens either all of a model's half-precision values or none.
  const bool may_narrow = !has_half_values(graph);
  for (const Parameter& parameter : graph.parameters) {
    Port port = port_of(graph, parameter.value);
    const Tensor stored = may_narrow ? stored_form(parameter.var) : tensor_of(parameter.var);
    arguments.push_back(builder.add_value(type_of(stored), port.name));
    result.parameters.push_back(slot_of(arguments.back()));
    result.values.back().type = stored;
    if (stored.dtype() != port.dtype) {
      arguments.back() = cast(arguments.back(), port.dtype);
      result.values[slot_of(arguments.back())].name = builder.unused_name(port.name + ".wide");
    }
    if (parameter.update == parameter.value) continue;
    port.name = builder.unused_name(port.name + "_updated");
    ports.push_back(std::move(port));
  }

  const Vars outputs = builder.apply_graph(as_pure_function(graph), arguments);
  builder.check_refusals();
  for (std::size_t j = 0; j < outputs.size(); ++j) builder.add_output(outputs[j], ports[j]);
  std::vector<bool> used(result.values.size());
  builder.finish(result.body, used);
  std::erase_if(result.constants, [&](ValueId id) { return !used[id]; });
  for (const ValueId id : result.constants) {
    if (result.values[id].name.empty()) result.values[id].name = builder.unused_name("Constant");
  }
  return std::move(result);
}

void Builder::process(const Call& call, Var* outputs) {
  SmallVector<Tensor, 2> inferred(call.outputs);
  infer_outputs(call, inferred.data());
  // Arithmetic on fixed sizes is done here, and leaves no node.
  std::transform(inferred.begin(), inferred.end(), outputs, [](const Tensor& type) { return settled(type); });
  if (std::all_of(outputs, outputs + call.outputs, is_constant)) return;
  if (&call.op == &builtin<"Shape">()) sizes_.insert(call.shape().begin(), call.shape().end());

  Export node{call, *this};
  for (const Tensor& type : inferred) node.results.push_back(type_of(type));
  const Vars results = translated(node);
  // The outputs keep the shapes inferred for the operator, which are more precise than those of its ONNX nodes.
  for (std::size_t j = 0; j < call.outputs; ++j)
    outputs[j] = owns(results[j]) ? VarAccess::make(inferred[j], id(), slot_of(results[j]), nullptr) : results[j];
}

Vars Builder::emit(std::string_view op, std::span<const Var> inputs, const Types& results, Attrs attrs,
                   std::vector<OnnxGraph> subgraphs) {
  OnnxNode node{op, {}, {}, std::move(attrs), std::move(subgraphs)};
  for (const Var& input : inputs) node.inputs.push_back(id_of(input));
  Vars outputs;
  for (const Type& type : results) {
    outputs.push_back(add_value(type));
    node.outputs.push_back(slot_of(outputs.back()));
  }
  body_->nodes.push_back(std::move(node));
  return outputs;
}

Vars Builder::apply_graph(const GraphData& graph, std::span<const Var> arguments) {
  Vars values(graph.values.size());
  const bool is_outermost = place_.empty();
  const auto bind = [&](ValueId id, Var value) {
    if (is_outermost) {
      std::string& name = result_.values[id_of(value)].name;
      if (name.empty()) name = graph.values[id].name;
    }
    values[id] = std::move(value);
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) bind(graph.inputs[i], arguments[i]);
  for (const ValueId constant : graph.constants) bind(constant, graph.type(constant));
  const std::vector<bool> live = live_nodes(graph);
  for (std::size_t n = 0; n < live.size(); ++n) {
    if (!live[n]) continue;
    const Node& node = graph.nodes[n];
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.push_back(values[input]);
    const std::size_t first_node = body_->nodes.size();
    Vars results = apply_node(graph, node, inputs);
    // Only top-level nodes are recorded, since a record includes the node's subgraphs.
    if (is_outermost) note_source(node, inputs, results, first_node);
    ValueId next = node.first_output;
    for (Var& output : results) bind(next++, std::move(output));
  }
  Vars outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(values[output]);
  return outputs;
}

// A refused node gives placeholder values, so that the walk can go on and report the other refusals too.
Vars Builder::apply_node(const GraphData& graph, const Node& node, const Vars& inputs) {
  const std::string& name = graph.values[node.first_output].name;
  const Scoped place(place_, place_.empty() || name.empty() ? place_ + name : text("{}/{}", place_, name));
  try {
    return node.op->apply_all(inputs, node.attrs, node.outputs);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    refusals_[{node.op->name, error.what()}].push_back(text("\"{}\"", place_));
  }
  Vars outputs;
  for (ValueId j = 0; j < node.outputs; ++j) outputs.push_back(add_value(type_of(graph.type(node.first_output + j))));
  return outputs;
}

void Builder::note_source(const Node& node, const Vars& inputs, Vars& outputs, std::size_t first_node) {
  const auto is_real = [](const Var& value) { return is_float(value.dtype()); };
  const auto nodes = [&] { return std::span(body_->nodes).subspan(first_node); };
  if (std::none_of(outputs.begin(), outputs.end(), is_real) || std::all_of(inputs.begin(), inputs.end(), is_constant) ||
      round_trips(*node.op, nodes()))
    return;
  SourceNode source{node.op, node.attrs, {}, {}, {}};
  for (const Var& input : inputs) {
    source.inputs.push_back(id_of(input));
    source.types.push_back(tensor_of(input));
  }
  std::set<ValueId> unclaimed;
  for (const OnnxNode& emitted : nodes()) unclaimed.insert(emitted.outputs.begin(), emitted.outputs.end());
  for (Var& output : outputs) {
    source.outputs.emplace_back();
    if (!is_real(output)) continue;
    // Import replaces this value by the restored node's output, so no other node may share it.
    if (unclaimed.erase(id_of(output)) == 0) output = var_for(renamed(output, {}));
    source.outputs.back() = slot_of(output);
  }
  for (OnnxNode& emitted : nodes()) emitted.source = result_.sources.size();
  result_.sources.push_back(std::move(source));
}

OnnxGraph Builder::nest(const Call& call, std::string_view attribute, const Types& inputs,
                        std::span<const Var> captures, std::initializer_list<std::size_t> repeated) {
  OnnxGraph body{attribute};
  const Scoped inside(body_, &body);
  Vars arguments;
  for (const Type& type : inputs) {
    body.inputs.push_back(add_argument(type));
    arguments.push_back(var_for(body.inputs.back()));
  }
  arguments.insert(arguments.end(), captures.begin(), captures.end());
  // Each output must be a value of its own, made inside.
  const Vars outputs = apply_graph(*call.graph(attribute), arguments);
  for (const std::size_t j : repeated) body.outputs.push_back(renamed(outputs[j], {}));
  for (const Var& output : outputs) body.outputs.push_back(renamed(output, {}));
  return body;
}

Var Builder::add_value(const Type& type, std::string name) {
  result_.values.push_back({std::move(name), make_abstract(type.dtype, type.shape)});
  return var_for(static_cast<ValueId>(result_.values.size() - 1));
}

Var Builder::var_for(ValueId id) const { return VarAccess::make(result_.values[id].type, this->id(), id, nullptr); }

ValueId Builder::id_of(const Var& var) {
  if (owns(var)) return slot_of(var);
  const Tensor& tensor = tensor_of(var);
  const auto [entry, added] = constants_.try_emplace(constant_key(tensor), static_cast<ValueId>(result_.values.size()));
  if (added) {
    result_.constants.push_back(entry->second);
    result_.values.push_back({{}, tensor});
  }
  return entry->second;
}

ValueId Builder::renamed(const Var& var, std::string name) {
  const ValueId id = slot_of(emit("Identity", {&var, 1}, {type_of(tensor_of(var))}, {})[0]);
  result_.values[id].name = std::move(name);
  return id;
}

void Builder::add_output(const Var& value, Port port) {
  const ValueId id = id_of(value);
  result_.body.outputs.push_back(result_.values[id].name == port.name ? id : renamed(value, port.name));
  result_.outputs.push_back(std::move(port));
}

void Builder::check_refusals() const {
  std::string lines;
  for (const auto& [kind, places] : refusals_) {
    const auto listed = static_cast<std::ptrdiff_t>(std::min(places.size(), kMaxPlacesListed));
    lines += text("\n  {} {}{}: {}", kind.first, join({places.begin(), places.begin() + listed}),
                  listed < std::ssize(places) ? text(" and {} more", std::ssize(places) - listed) : "", kind.second);
  }
  if (!lines.empty()) fail("cannot export the graph:{}", lines);
}

std::string Builder::unused_name(std::string_view stem) {
  int& suffix = next_suffix_[std::string(stem)];
  std::string name(stem);
  while (!names_.insert(name).second) name = text("{}_{}", stem, ++suffix);
  return name;
}

// Drops the nodes that no output depends on, and names the values of the rest.
void Builder::finish(OnnxGraph& body, std::vector<bool>& used) {
  for (const ValueId output : body.outputs) used[output] = true;
  const auto is_dead = [&](const OnnxNode& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return used[id]; });
  };
  std::optional<std::size_t> last_source;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    if (const std::optional<std::size_t> number = node->source;
        number && std::exchange(last_source, number) != number) {
      const SourceNode& source = result_.sources[*number];
      for (std::size_t i = 0; i < source.inputs.size(); ++i) {
        if (source.needs_input(i)) used[source.inputs[i]] = true;
      }
    }
    for (const ValueId input : node->inputs) used[input] = true;
    for (OnnxGraph& nested : node->subgraphs) finish(nested, used);
  }
  std::erase_if(body.nodes, is_dead);
  for (const OnnxNode& node : body.nodes) {
    for (const ValueId id : node.outputs) {
      if (result_.values[id].name.empty()) result_.values[id].name = unused_name(node.op);
    }
  }
}

}  // namespace spool::detail::exporting
