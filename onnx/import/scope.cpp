#include "import/scope.hpp"

#include "graph/replay.hpp"
#include "import/bytes.hpp"
#include "import/constant_folder.hpp"
#include "text/error_context.hpp"

namespace spool::detail::onnx {
namespace {

const Rule& rule_for(const NodeProto& node, std::int64_t opset) {
  if (!node.domain.empty()) fail("the domain \"{}\" is not supported", node.domain);
  const auto entry = import_rules().find(node.op);
  if (entry == import_rules().end()) fail("the operator is not supported");
  const Rule& rule = entry->second;
  if (opset < rule.since || opset > kNewestOpset)
    fail("opset {} is not supported, only {} to {}", opset, rule.since, kNewestOpset);
  if (node.inputs.size() < rule.inputs.min || node.inputs.size() > rule.inputs.max)
    fail("it cannot have {} inputs", node.inputs.size());
  return rule;
}

}  // namespace

std::vector<const ValueProto*> free_inputs(const GraphProto& graph) {
  std::set<std::string_view> initialized;
  for (const TensorProto& initializer : graph.initializers) initialized.insert(initializer.name);
  std::vector<const ValueProto*> inputs;
  for (const ValueProto& input : graph.inputs) {
    if (!initialized.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

Port port_for(const ValueProto& value, Import& import) {
  if (value.kind.empty()) fail("it declares no type");
  if (value.kind != "a tensor") fail("it is {}, and only tensors are supported", value.kind);
  Port port{std::string(value.name), import.dtype(value.type)};
  if (!value.shape) fail("it declares no rank");
  for (const ValueProto::Dimension& dimension : *value.shape) {
    const bool named = !dimension.name.empty() && dimension.name != "?";
    port.shape.push_back(dimension.size >= 0 ? Size(dimension.size)
                         : named             ? Size(std::string(dimension.name))
                                 : Size(import.unused_size_name(text("{}_{}", value.name, port.shape.size()))));
  }
  return port;
}

const AttributeProto* Scope::resolved(const AttributeProto& attribute) const {
  if (attribute.reference.empty()) return &attribute;
  const auto given = attributes_.find(attribute.reference);
  return given == attributes_.end() ? nullptr : given->second;
}

Scope Scope::inner(const Opsets& opsets) const {
  Import::check_depth(depth_ + 1);
  Scope scope(import_, opsets);
  scope.depth_ = depth_ + 1;
  scope.path_ = path_;
  return scope;
}

void Scope::define(std::string_view name, const Var& value) {
  if (!values_.try_emplace(name, value).second) fail("\"{}\" is defined twice", name);
}

const Var& Scope::value(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->outer_) {
    if (const auto entry = scope->values_.find(name); entry != scope->values_.end()) return entry->second;
  }
  fail("nothing before it defines \"{}\": a value is missing, or the nodes are out of order", name);
}

Vars Scope::apply_graph(const GraphProto& graph, const Vars& arguments) {
  for (const ValueProto& declared : graph.values) declared_[declared.name] = &declared;
  const std::vector<const ValueProto*> inputs = free_inputs(graph);
  if (inputs.size() != arguments.size())
    fail("its graph takes {} inputs, but gets {}", inputs.size(), arguments.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) define(inputs[i]->name, arguments[i]);
  for (const TensorProto& initializer : graph.initializers) {
    Var weights;
    try {
      weights = import_.initializer(initializer);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      import_.refuse("initializer", text("\"{}\"", initializer.name), error.what());
    }
    define(initializer.name, weights);
  }
  const ConstantFolder folder;
  apply_nodes(graph.nodes);
  Vars outputs;
  for (const ValueProto& output : graph.outputs)
    outputs.push_back(within([&] { return text("output \"{}\"", output.name); }, [&] { return value(output.name); }));
  return outputs;
}

Scope Scope::nested() const {
  Scope scope = inner(opsets_);
  scope.outer_ = this;
  scope.attributes_ = attributes_;
  scope.absent_ = absent_;
  return scope;
}

void Scope::check_subgraphs(const NodeProto& node) const {
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) nested().apply_graph(*attribute.graph, Vars(free_inputs(*attribute.graph).size()));
  }
}

Vars Scope::apply_subgraph(const GraphProto& graph, const Vars& arguments) {
  Vars outputs = nested().apply_graph(graph, arguments);
  if (!std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Var::defined))) throw UndefinedValue();
  return outputs;
}

void Scope::apply_nodes(const std::vector<NodeProto>& nodes) {
  for (const NodeProto& node : nodes) {
    import_.count_node();
    context.in_expression = false;
    Vars outputs;
    try {
      outputs = apply_node(node);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      const std::string_view name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
      import_.refuse(node.op, text("\"{}{}\"", path_, name), error.what());
    } catch (const UndefinedValue&) {  // NOLINT(bugprone-empty-catch): the cause is already recorded
    }
    outputs.resize(node.outputs.size());
    for (std::size_t j = 0; j < outputs.size(); ++j) {
      if (node.outputs[j].empty()) continue;
      Tracer& tracer = import_.tracer();
      Var& output = outputs[j];
      if (!output.defined()) output = placeholder(node.outputs[j]);
      if (depth_ == 0 && output.defined()) output = restored(node.outputs[j], output);
      if (depth_ == 0 && tracer.owns(output) && tracer.is_node_output(output) && tracer.name(output).empty())
        tracer.name(output) = node.outputs[j];
      define(node.outputs[j], output);
    }
  }
}

Vars Scope::apply_node(const NodeProto& node) {
  const FunctionProto* function = import_.function_for(node);
  const Rule* rule = function ? nullptr : &rule_for(node, opset());
  Vars inputs;
  bool any_undefined = false;
  for (const std::string_view name : node.inputs) {
    inputs.push_back(is_absent(name) ? Var() : value(name));
    any_undefined = any_undefined || (!is_absent(name) && !inputs.back().defined());
  }
  if (function) return apply_function(*function, node, inputs);
  if (any_undefined) {
    check_subgraphs(node);
    return {};
  }

  return apply_rule(*rule, node, std::move(inputs), *this);
}

Vars Scope::apply_function(const FunctionProto& function, const NodeProto& call, const Vars& arguments) {
  if (arguments.size() > function.inputs.size() || call.outputs.size() > function.outputs.size())
    fail("it has more inputs or outputs than its function");
  Scope scope = inner(function.opsets.contains({}) ? function.opsets : opsets_);
  scope.path_ += text("{}/", call.name.empty() ? call.op : call.name);
  for (const AttributeProto& fallback : function.defaults) scope.attributes_[fallback.name] = &fallback;
  for (const AttributeProto& attribute : call.attributes) {
    // Its names would be looked up among the function's, and not the caller's.
    if (attribute.graph) fail("a graph cannot be passed to a function");
    if (const AttributeProto* given = resolved(attribute)) scope.attributes_[attribute.name] = given;
  }
  // An input that the call leaves out is left out of the nodes that read it.
  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    if (i < arguments.size() && !is_absent(call.inputs[i])) {
      scope.define(function.inputs[i], arguments[i]);
    } else {
      scope.absent_.insert(function.inputs[i]);
    }
  }
  scope.apply_nodes(function.nodes);
  Vars outputs;
  for (std::size_t j = 0; j < call.outputs.size(); ++j)
    outputs.push_back(call.outputs[j].empty() ? Var() : scope.value(function.outputs[j]));
  return outputs;
}

// The ONNX nodes are imported too, so that whatever else reads them still works. The rest are pruned.
Var Scope::restored(std::string_view name, const Var& imported) const {
  Provenance& provenance = import_.provenance();
  const auto entry = provenance.results.find(name);
  if (entry == provenance.results.end()) return imported;
  Provenance::Source& source = provenance.sources[entry->second.source];
  try {
    if (source.results.empty()) {
      Vars arguments;
      for (const std::string_view input : source.inputs) arguments.push_back(value(input));
      if (!std::all_of(arguments.begin(), arguments.end(), std::mem_fn(&Var::defined))) return imported;
      for (std::size_t n = 0; n < source.graph.node_count(); ++n) import_.count_node();
      source.results = Replay(data_of(source.graph))(arguments);
    }
    const Var& result = source.results[entry->second.index];
    if (result.dtype() != imported.dtype() || !may_equal(dims(result), dims(imported)))
      fail("it gives {}, but the model {}", describe(result.dtype(), dims(result)),
           describe(imported.dtype(), dims(imported)));
    return result;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    import_.refuse("spool's record of", text("\"{}\"", name), error.what());
    return imported;
  }
}

Var Scope::placeholder(std::string_view name) const {
  if (depth_ > 0 || !declared_.contains(name)) return {};
  try {
    return import_.tracer().add_input(port_for(*declared_.at(name), import_));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace spool::detail::onnx
