#include "graph/tracer.hpp"

#include "dispatch/inference.hpp"
#include "dispatch/parameters.hpp"
#include "op/identity.hpp"
#include "tensor/captures.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {

Tracer::Tracer(Scope scope) : scope_(scope) {
  activate();
  if (scope == Scope::top_level) context.site = {};
}

ValueId Tracer::add_value(std::string name, Tensor type, bool produced) {
  graph_.values.push_back({std::move(name), std::move(type)});
  produced_.push_back(produced);
  return static_cast<ValueId>(graph_.values.size() - 1);
}

Var Tracer::var_for(ValueId id) const {
  const Tensor& type = graph_.type(id);
  return VarAccess::make(is_abstract(type) ? type : abstract_of(type), this->id(), id, nullptr);
}

Var Tracer::add_input(const Port& port) {
  Shape shape;
  for (const Size& size : port.shape) {
    if (size.is_fixed()) {
      if (size.fixed() < 0) {
        fail("input \"{}\" has size {}: give a size that varies a name, such as \"batch\"", port.name, size.fixed());
      }
      shape.push_back(size.fixed());
      continue;
    }
    shape.push_back(named_sizes_.try_emplace(size.name(), fresh_symbol()).first->second);
    graph_.size_names[shape.back()] = size.name();
  }
  return add_input(port.name, make_abstract(port.dtype, shape));
}

Var Tracer::add_input(std::string name, Tensor type) {
  graph_.inputs.push_back(add_value(std::move(name), std::move(type)));
  return var_for(graph_.inputs.back());
}

Var Tracer::add_constant(std::string name, Tensor value) {
  graph_.constants.push_back(add_value(std::move(name), std::move(value)));
  return var_for(graph_.constants.back());
}

ValueId Tracer::id_of(const Var& given, bool differentiable) {
  if (owns(given)) return slot_of(given);
  if (!given.defined()) fail("trace: a Var holds nothing: it was default-constructed or moved from");
  Var var = seen_by(id(), given);
  if (owns(var)) return slot_of(var);
  {
    const auto outside = suspend();
    var = without_stale_tags(var);
  }
  const Tensor& tensor = tensor_of(var);
  if (is_plain(var) && is_abstract(tensor)) fail("trace: a Var {}", kEscapedValue);
  if (scope_ == Scope::subgraph) {
    if (const auto written = parameters_.find(cell_of(var)); written != parameters_.end())
      return graph_.parameters[written->second].update;
    // Small constants are embedded in the subgraph. Reading one from a device waits for its queue, so that is done only
    // when a whole graph is being traced, which must not depend on the device.
    const bool is_small = is_plain(var) && !has_provenance(tensor) && tensor.size() <= kMaxKnownElements;
    return is_small && (tensor.device().is_cpu() || top_level_tracer()) ? constant_id(tensor) : capture_id(var);
  }
  if (const Var root = seen_by(0, var); cell_of(root)) return parameter_id(root);
  if (is_abstract(tensor)) fail("trace: the function uses a value of an enclosing trace or vmap: pass it as an input");
  return outside_id(var, differentiable);
}

// The id of a concrete value from outside the trace that is not a parameter, though it may depend on one.
ValueId Tracer::outside_id(const Var& var, bool differentiable) {
  const Tensor& tensor = tensor_of(var);
  const ThreadMark mark = recorded_mark(tensor);
  if (mark.is_from_another_thread() && mark.parameter_value >= id()) {
    if (!context.captures) {
      fail(
          "trace: another thread computed a value from a parameter, which would be frozen into the graph. Compute it "
          "on the thread that traces");
    }
    context.captures->mark_uncompilable("it uses a value that another thread computed from a parameter");
  }
  // A graph may be differentiated later, so a view of a parameter is replayed into it to keep the dependence. Under
  // compile(f) that is left to the tape that differentiates the function.
  if (const ParameterView* view = context.captures ? nullptr : parameter_view(tensor)) {
    const Scoped innermost(context.top, this);
    if (can_replay_view(*view)) return slot_of(replay_view(*view));
    if (differentiable) fail_stale_view("trace", view->parameter);
  }
  if (context.captures) mark_of_constants_.merge(mark_from(var));
  return constant_id(tensor);
}

ValueId Tracer::parameter_id(const Var& parameter) {
  const auto [entry, added] = parameters_.try_emplace(cell_of(parameter), graph_.parameters.size());
  if (added) {
    const ValueId id = add_value(parameter.name(), make_abstract(parameter.dtype(), parameter.shape()));
    graph_.parameters.push_back({id, parameter, id});
    note_device(parameter.device());
  }
  return graph_.parameters[entry->second].update;
}

ValueId Tracer::capture_id(const Var& var) {
  const auto [entry, added] =
      captured_ids_.try_emplace({&header(tensor_of(var)), wrapper_of(var), owner_of(var), slot_of(var)});
  if (added) {
    entry->second = slot_of(add_input({}, abstract_of(var)));
    captures_.push_back(var);
  }
  return entry->second;
}

ValueId Tracer::constant_id(const Tensor& tensor) {
  const auto add = [&](Tensor value) { return slot_of(add_constant({}, std::move(value))); };
  if (Tracer* whole = tensor.device().is_cpu() ? nullptr : top_level_tracer()) whole->note_device(tensor.device());
  note_read(tensor);
  if (tensor.size() > kMaxKnownElements) {
    const Tensor steady = may_change_externally(tensor) ? snapshots_.of(tensor) : tensor;
    const auto [entry, added] = large_constants_.try_emplace({&header(steady), version(steady)});
    if (added) entry->second = {steady, add(copy_to(steady, Device()))};
    return entry->second.second;
  }
  const Tensor dense = tensor.to(Device()).contiguous();
  std::string key{static_cast<char>(tensor.dtype()), static_cast<char>(tensor.rank())};
  key.append(reinterpret_cast<const char*>(tensor.shape().data()), tensor.shape().size() * sizeof(Dim));
  key.append(elements<char>(dense), byte_size(dense));
  const auto [entry, added] = small_constants_.try_emplace(std::move(key));
  if (added) entry->second = add(dense.clone());
  return entry->second;
}

void Tracer::assign(const Var& parameter, const Var& value) {
  if (scope_ == Scope::subgraph) {
    // A subgraph lists each write, with a value of its own, for its operator to take over before finish().
    const Scoped innermost(context.top, this);
    const Var written = lift(value);
    const Parameter write{id_of(parameter), parameter, slot_of(identity_operator()({&written, 1}))};
    parameters_[cell_of(parameter)] = graph_.parameters.size();
    return graph_.parameters.push_back(write);
  }
  const ValueId update = id_of(value);
  parameter_id(parameter);
  graph_.parameters[parameters_.at(cell_of(parameter))].update = update;
  // A tape that saved the parameter would now read the new value, so change the version to make that an error.
  // Unsharing first leaves its snapshots and views valid.
  unshare(tensor_of(parameter));
  mark_written(tensor_of(parameter));
}

bool Tracer::write_parameters(std::span<const Assignment> assignments) {
  for (const auto& [parameter, value] : assignments) assign(parameter, value);
  return true;
}

void Tracer::process(const Call& call, Var* outputs) {
  Node node{&call.op, call.attrs, {}, 0, static_cast<std::uint32_t>(call.outputs), {}};
  check_schema(call);
  SmallVector<Var, 3> inputs;
  for (const Var& input : call.inputs) {
    const bool differentiable = call.op.is_differentiable() && !call.op.shape_only.has(inputs.size());
    node.inputs.push_back(id_of(input, differentiable));
    inputs.push_back(graph_.type(node.inputs.back()));
  }
  SmallVector<Tensor, 2> types(call.outputs);
  infer_outputs({call.op, inputs, call.attrs, call.outputs}, types.data());
  node.origin = current_origin(call.op, std::ssize(graph_.nodes));
  context.at_site = false;
  node.first_output = static_cast<ValueId>(graph_.values.size());
  for (std::size_t j = 0; j < call.outputs; ++j) outputs[j] = var_for(add_value({}, std::move(types[j]), true));
  if (!continues_expression(node)) expression_starts_.push_back(static_cast<std::uint32_t>(graph_.nodes.size()));
  graph_.nodes.push_back(std::move(node));
}

// An expression is what the rules make of one node, or else all that follows one of the user's operators.
bool Tracer::continues_expression(const Node& node) {
  const Origin* expanded = context.origin ? context.origin->get() : nullptr;
  const bool is_effect = has_effects(*node.op, node.attrs);
  const bool continues = !graph_.nodes.empty() && !is_effect && !follows_effect_ && expanded == expanded_ &&
                         (expanded || context.in_expression);
  graph_.has_effects = graph_.has_effects || is_effect;
  expanded_ = expanded;
  follows_effect_ = is_effect;
  context.in_expression = true;
  return continues;
}

GraphData Tracer::finish(const Vars& outputs) {
  if (scope_ == Scope::subgraph && !graph_.parameters.empty()) {
    fail("cannot assign to parameter \"{}\" inside a solver's function, a custom rule or if_training",
         graph_.parameters[0].var.name());
  }
  for (const Var& output : outputs) graph_.outputs.push_back(id_of(output));
  gradients_.finish();
  deactivate();
  return std::move(graph_);
}

Tracer* top_level_tracer() {
  for (Interpreter* active = context.top; active; active = active->below()) {
    if (active->is_top_level_tracer()) return active->as_tracer();
  }
  return nullptr;
}

Closure trace_closure(const Function& f, const std::vector<Tensor>& types) {
  Tracer tracer(Tracer::Scope::subgraph);
  Vars arguments;
  for (const Tensor& type : types) arguments.push_back(tracer.add_input({}, type));
  GraphData graph = tracer.finish(f(arguments));
  sort_expressions(graph, tracer.expression_starts());
  Vars captures = tracer.captures();
  sort_captures(graph, captures);
  return {std::make_shared<const GraphData>(std::move(graph)), std::move(captures)};
}

std::vector<Tensor> types_of(std::span<const Var> vars) {
  std::vector<Tensor> types;
  for (const Var& var : vars) {
    if (!var.defined()) fail("a Var holds nothing: it was default-constructed or moved from");
    types.push_back(abstract_of(var));
  }
  return types;
}

}  // namespace spool::detail
