#include "jacobian/traces.hpp"

#include "core/builtins.hpp"
#include "dispatch/inference.hpp"
#include "tensor/captures.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {
namespace {

// A smaller function is quick to trace.
constexpr std::int64_t kMinRealNodes = 256;

// A view of a parameter may be differentiated, so its zeros are not structure.
bool is_fixed_capture(const Var& capture) {
  return is_plain(capture) && !is_abstract(tensor_of(capture)) && !parameter_view(tensor_of(capture));
}

// Whether it is mostly scalar arithmetic on what unpack() gave.
bool is_code_on_reals(const GraphData& graph) {
  const auto is_scalar = [&](const Node& node) { return graph.type(node.first_output).rank() == 0; };
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return is_builtin<"Split">(*node.op); }) &&
         std::ranges::count_if(graph.nodes, is_scalar) > std::max(kMinRealNodes, std::ssize(graph.nodes) / 2);
}

class ConstantCopier final : public Interpreter {
 public:
  ConstantCopier() { activate(); }

  void process(const Call& call, Var* outputs) override {
    const auto outside = suspend();
    if (std::ranges::none_of(call.inputs, is_large_constant)) return apply(call, outputs);
    // Memory that can change unseen is compared at each use. A loop over its rows must compare only those rows.
    if (call.op.execution.view && is_large_constant(call[0]) && may_change_externally(tensor_of(call[0])) &&
        std::ranges::all_of(call.inputs, is_constant_var)) {
      const Scoped<Interpreter*> eagerly(context.top, nullptr);
      return apply(call, outputs);
    }
    Vars inputs = call.from(0);
    for (Var& input : inputs) {
      if (is_large_constant(input)) input = copy_of(tensor_of(input));
    }
    apply({call.op, inputs, call.attrs, call.outputs}, outputs);
  }

 private:
  static bool is_constant_var(const Var& var) {
    return var.defined() && is_plain(var) && !is_abstract(tensor_of(var)) && !has_provenance(tensor_of(var));
  }
  // The tracer copies the small ones.
  static bool is_large_constant(const Var& var) {
    return is_constant_var(var) && tensor_of(var).size() > kMaxKnownElements;
  }

  Tensor copy_of(const Tensor& tensor) {
    note_read(tensor);
    if (may_change_externally(tensor) && tensor.device().is_cpu()) return snapshots_.of(tensor);
    const auto [entry, added] = copies_.try_emplace({&header(tensor), version(tensor)});
    if (added) entry->second = {tensor, unbroadcast(tensor).clone().broadcast_to(tensor.shape())};
    return entry->second.second;
  }

  Snapshots snapshots_;
  /// By header and version. Each holds its tensor, so that the header is not reused.
  std::map<std::pair<const Header*, std::uint32_t>, std::pair<Tensor, Tensor>> copies_;
};

// Inference may have used the elements of a small integer input.
bool same_input_type(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || !may_equal(a.shape(), b.shape()) || is_known(a.shape()) != is_known(b.shape()))
    return false;
  const Tensor first = known_elements(a), second = known_elements(b);
  return first.defined() == second.defined() && (!first.defined() || same_elements(first, second));
}

Subgraph finished(Tracer& tracer, const Vars& outputs) {
  GraphData graph = tracer.finish(outputs);
  prune(graph);
  return std::make_shared<const GraphData>(std::move(graph));
}

}  // namespace

std::vector<Tensor> plain_types_of(const Vars& values) {
  std::vector<Tensor> types;
  for (const Var& value : values) {
    if (!value.defined()) fail("argument {} holds nothing: it was default-constructed or moved from", types.size());
    types.push_back(make_abstract(value.dtype(), value.shape()));
  }
  return types;
}

Closure trace_with_copies(const Function& f, const std::vector<Tensor>& types) {
  Tracer tracer(Tracer::Scope::subgraph);
  Vars values;
  for (const Tensor& type : types) values.push_back(tracer.add_input({}, type));
  {
    const ConstantCopier copier;
    values = f(values);
  }
  return {finished(tracer, values), tracer.captures()};
}

TraceRecord::TraceRecord(const Closure& closure) : graph_(closure.graph), is_on_reals_(is_code_on_reals(*graph_)) {
  const EagerScope eagerly;
  constants_.resize(graph_->inputs.size() - closure.captures.size());
  for (std::size_t i = 0; i < constants_.size(); ++i) argument_types_.push_back(graph_->type(graph_->inputs[i]));
  for (const Var& capture : closure.captures) {
    const Tensor& own = tensor_of(capture);
    constants_.push_back(is_fixed_capture(capture) ? copy_to(unbroadcast(own), Device()).broadcast_to(own.shape())
                                                   : Tensor());
  }
}

bool TraceRecord::holds_for(const Closure& closure) const {
  const auto is_unchanged = [](const Tensor& before, const Var& now) {
    return !before.defined() || (is_fixed_capture(now) && same_elements(before, tensor_of(now).to(Device())));
  };
  return same_graph(*graph_, *closure.graph) &&
         std::ranges::equal(constants().subspan(argument_types_.size()), closure.captures, is_unchanged);
}

Subgraph trace_on_inputs_of(const GraphData& graph, const Function& f) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars inputs;
  for (const ValueId input : graph.inputs) inputs.push_back(tracer.add_input({}, graph.type(input)));
  return finished(tracer, f(inputs));
}

bool same_attrs(const Attrs& a, const Attrs& b) {
  return std::ranges::equal(a.items(), b.items(), [](const Attr& x, const Attr& y) {
    const auto *first = std::get_if<Subgraph>(&x.value), *second = std::get_if<Subgraph>(&y.value);
    return x == y || (first && second && x.name == y.name && same_graph(**first, **second));
  });
}

bool same_graph(const GraphData& a, const GraphData& b) {
  const auto same_node = [](const Node& x, const Node& y) {
    return x.op == y.op && x.inputs == y.inputs && x.first_output == y.first_output && x.outputs == y.outputs &&
           same_attrs(x.attrs, y.attrs);
  };
  return a.inputs == b.inputs && a.outputs == b.outputs && a.constants == b.constants &&
         std::ranges::all_of(a.inputs, [&](ValueId id) { return same_input_type(a.type(id), b.type(id)); }) &&
         std::ranges::all_of(a.constants, [&](ValueId id) { return same_elements(a.type(id), b.type(id)); }) &&
         std::ranges::equal(a.nodes, b.nodes, same_node);
}

}  // namespace spool::detail
