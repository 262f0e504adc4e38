#include "rows/flatten.hpp"

#include "control/subgraphs.hpp"
#include "dispatch/inference.hpp"
#include "passes/constants.hpp"

namespace spool::detail {
namespace {

class Flattener final : public Interpreter {
 public:
  Flattener() { activate(); }

  void process(const Call& call, Var* outputs) override {
    if (try_lowering(call, outputs) || fold_sizes(call, outputs)) return;
    if (const GraphData* body = inlined_subgraph(call)) {
      std::copy_n(Replay(*body)(call.inputs.last(body->inputs.size())).begin(), call.outputs, outputs);
      return;
    }
    Attrs attrs = call.attrs;
    for (const Attr& attr : call.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      if (!subgraph || !passes_inputs_on(call.op)) continue;
      attrs = attrs.with(attr.name,
                         std::make_shared<const GraphData>(trace_flat(as_function(*subgraph), subgraph_types(call))));
    }
    const auto outside = suspend();
    apply({call.op, call.inputs, attrs, call.outputs}, outputs);
  }

 private:
  static bool try_lowering(const Call& call, Var* outputs) {
    const OpDef& op = call.op;
    // A composite that labels its own axes says more about them than its lowering does.
    if (!op.lower || (op.structure.axes && !op.execution.bind)) return false;
    if (!op.is_differentiable() || (op.derivative.vjp && op.uses_rules(call))) return false;
    try {
      apply_lowered(call, outputs);
      return true;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      return false;  // A lowering may need sizes that are only named yet. Inference still checks the call.
    }
  }

  static bool fold_sizes(const Call& call, Var* outputs) {
    const OpDef& op = call.op;
    const bool computes_sizes = op.pointwise || !op.structure.moved.empty() ||
                                op.structure.combiner == Combiner::product || is_builtin<"Shape">(op);
    for (std::size_t i = 0; computes_sizes && i < call.size(); ++i) {
      if (!op.shape_only.has(i) && !(is_plain(call[i]) && tensor_of(call[i]).size() <= kMaxKnownElements)) return false;
    }
    const auto results = [&] {
      check_types(call);
      return op.infer(call);
    };
    return computes_sizes && op.infer && fold_constants(call, results, outputs);
  }

  // The terms of a loss must be values of the graph itself, so a Checkpoint that gives only numbers is opened.
  static const GraphData* inlined_subgraph(const Call& call) {
    if (const auto branch = call.op.control_flow == ControlFlow::branch ? settled_branch(call) : std::nullopt)
      return call.graph(*branch).get();
    if (call.op.control_flow != ControlFlow::call) return nullptr;
    const GraphData& body = *call.graph("body");
    const auto is_number = [&](ValueId id) { return body.type(id).rank() == 0; };
    return std::all_of(body.outputs.begin(), body.outputs.end(), is_number) ? &body : nullptr;
  }
};

}  // namespace

GraphData trace_flat(const Function& f, std::span<const Tensor> types) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars values;
  for (const Tensor& type : types) values.push_back(tracer.add_input({}, type));
  {
    const Flattener flattener;
    values = f(values);
  }
  GraphData flat = tracer.finish(values);
  prune(flat);
  return flat;
}

std::vector<Tensor> subgraph_types(const Call& call) {
  std::vector<Tensor> types = types_of(call.inputs.subspan(call.op.control_flow == ControlFlow::branch ? 1 : 0));
  if (!call.op.is_loop()) return types;
  const ScanParts parts(call);
  for (std::size_t i = 0; i < parts.states + parts.sequences; ++i)
    types[i] = make_abstract(call.dtype(i), part(call.shape(i), i < parts.states ? 0 : 1, call.rank(i)));
  return types;
}

}  // namespace spool::detail
