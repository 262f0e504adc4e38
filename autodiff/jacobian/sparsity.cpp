// Which elements of the argument each element of the result may depend on.
//
// The traced function is replayed on two kinds of value. A constant is a plain tensor, and is computed. Anything else
// has no elements, but a set of argument positions for each; the sets of a parameter or an integer are empty.
// A rule may name too many positions, and never too few.
#include "jacobian/sparsity.hpp"

#include <spool/transforms.hpp>

#include "core/axis_labels.hpp"
#include "core/shapes.hpp"
#include "dispatch/inference.hpp"
#include "graph/replay.hpp"
#include "graph/tracer.hpp"
#include "jacobian/index_sets.hpp"

namespace spool::detail {
namespace {

bool is_constant(const Var& var) { return !is_abstract(tensor_of(var)); }

Shape with_unit_axis(Shape shape, std::size_t axis) {
  shape[axis] = 1;
  return shape;
}

class Dependence final : public Interpreter {
 public:
  explicit Dependence(IndexSets& sets) : sets_(sets) { activate(); }

  /// `sets` broadcasts to the shape of the abstract `type`. It is not defined() if all of them are empty.
  Var unknown(Tensor type, Tensor sets = {}) {
    values_.push_back(std::move(sets));
    return VarAccess::make(std::move(type), id(), static_cast<std::uint32_t>(values_.size() - 1), nullptr);
  }

  Tensor sets_of(const Var& var) const { return compact_sets(var).broadcast_to(dims(var)); }

  void process(const Call& call, Var* outputs) override {
    bool constant = true;
    bool dependent = false;
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (call.op.shape_only.has(i)) continue;
      constant = constant && is_constant(call[i]);
      dependent = dependent || depends(call[i]);
    }
    if (constant && has_known_shapes(call) && !has_effects(call.op, call.attrs)) {
      const auto outside = suspend();
      return apply(call, outputs);
    }
    dependent = dependent && call.op.is_differentiable();
    // An operator's own gradient rule may differ from that of its lowering, so the lowering is followed only if it is
    // what gets differentiated.
    if (dependent && call.op.lower && !(call.op.derivative.vjp && call.op.uses_rules(call)))
      return apply_lowered(call, outputs);
    if (dependent && call.op.structure.kind == Structure::as_lowered) return apply_lowered(call, outputs);
    if (dependent && call.op.control_flow == ControlFlow::call) {
      std::copy_n(Replay(*call.graph("body"))(call.inputs).begin(), call.outputs, outputs);
      return;
    }
    if (dependent && call.op.control_flow == ControlFlow::branch && call.flag("same_shapes") && has_known_shapes(call))
      return follow_branches(call, outputs);
    if (dependent && call.op.structure.kind == Structure::custom_rule) return follow_rule(call, outputs);

    const auto outside = suspend();
    std::vector<Tensor> types(call.outputs);
    infer_outputs(call, types.data());
    for (std::size_t j = 0; j < call.outputs; ++j) {
      outputs[j] = unknown(types[j], dependent && is_float(types[j].dtype()) ? propagate(call, types[j]) : Tensor());
    }
  }

 private:
  static bool has_known_shapes(const Call& call) {
    return std::all_of(call.inputs.begin(), call.inputs.end(), [](const Var& input) { return is_known(dims(input)); });
  }

  bool depends(const Var& var) const { return owns(var) && values_[slot_of(var)].defined(); }
  Tensor compact_sets(const Var& var) const { return depends(var) ? values_[slot_of(var)] : zeros({}, int64); }

  Vars follow_branch(const GraphData& branch, Vars arguments) {
    try {
      return Replay(branch)(arguments);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      // A branch may fail on constants for which it is never taken. It then sees only their types.
      for (Var& argument : arguments) {
        if (!owns(argument)) argument = unknown(make_abstract(argument.dtype(), dims(argument)));
      }
      return Replay(branch)(arguments);
    }
  }

  // Either branch may run, so a result has the sets of both.
  void follow_branches(const Call& call, Var* outputs) {
    const Vars if_true = follow_branch(*call.graph("then_branch"), call.from(1));
    const Vars if_false = follow_branch(*call.graph("else_branch"), call.from(1));
    const auto outside = suspend();
    std::vector<Tensor> types(call.outputs);
    infer_outputs(call, types.data());
    for (std::size_t j = 0; j < call.outputs; ++j) {
      std::vector<Tensor> sets = {compact_sets(if_true[j]), compact_sets(if_false[j])};
      const bool fixed = is_known(types[j].shape());
      for (Tensor& own : sets) own = fixed ? own : sets_.reduce(own, {});
      const bool dependent = depends(if_true[j]) || depends(if_false[j]);
      outputs[j] = unknown(types[j], dependent ? sets_.merge(sets, fixed ? types[j].shape() : Shape()) : Tensor());
    }
  }

  // Forward mode turns a user's rule into ordinary operators on tangents, which here carry the sets.
  void follow_rule(const Call& call, Var* outputs) {
    Vars primals, tangents;
    for (const Var& input : call.inputs) {
      primals.push_back(depends(input) ? unknown(tensor_of(input)) : input);
      tangents.push_back(depends(input) ? input : Var());
    }
    const Pushforward pushforward =
        jvp([&](const Vars& inputs) { return call.with_inputs(inputs); }, primals, tangents);
    for (std::size_t j = 0; j < call.outputs; ++j) {
      outputs[j] = unknown(abstract_of(pushforward.values[j]), compact_sets(pushforward.tangents[j]));
    }
  }

  Tensor propagate(const Call& call, const Tensor& type) {
    const Shape& output = type.shape();
    if (!is_known(output) || !has_known_shapes(call)) return everything(call);
    if (call.op.pointwise) return pointwise(call, output);
    switch (call.op.structure.kind) {
      case Structure::placement: return moved(call);
      case Structure::scatter: return scattered(call);
      case Structure::reduction:
      case Structure::linewise: return reduced(call, {type.dtype(), output});
      case Structure::cumulative: return accumulated(call, {type.dtype(), output});
      case Structure::matrix_product:
        return sets_.merge({product_side(call, 0, output), product_side(call, 1, output)}, output);
      case Structure::convolution: return convolved(call, output);
      case Structure::pooling: return windowed(call, sets_of(call[0]));
      default: return call.op.structure.moved.empty() ? everything(call) : moved(call);
    }
  }

  // One set for the whole output.
  Tensor everything(const Call& call) {
    std::vector<Tensor> unions;
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (!call.op.shape_only.has(i)) unions.push_back(sets_.reduce(compact_sets(call[i]), {}));
    }
    return sets_.merge(unions, {});
  }

  // Constant masks are how triangles and boundaries are written, so they are followed exactly.
  Tensor pointwise(const Call& call, const Shape& output) {
    if (is_builtin<"Where">(call.op) && is_constant(call[0]))
      return tensor_of(where(call[0], sets_of(call[1]), sets_of(call[2])));
    std::vector<Tensor> operands;
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (!depends(call[i])) continue;
      const bool masked = is_builtin<"Mul">(call.op) && is_constant(call[1 - i]);
      operands.push_back(masked ? tensor_of(where(call[1 - i] == 0, 0, sets_of(call[i]))) : sets_of(call[i]));
    }
    return sets_.merge(operands, output);
  }

  // The operator moves the sets as it would the elements, and fills in with zero, the empty set.
  Tensor moved(const Call& call) {
    Vars inputs = call.from(0);
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (call.op.typed.has(i)) {
        inputs[i] = sets_of(call[i]);
      } else if (!is_constant(call[i])) {
        return everything(call);
      }
    }
    return tensor_of(call.with_inputs(inputs)[0]);
  }

  Tensor scattered(const Call& call) {
    if (!is_constant(call[1])) return sets_.merge({sets_of(call[0]), sets_.reduce(sets_of(call[2]), {})}, call.shape());
    if (call.text("reduction") != "add") return moved(call);
    const Var targets = gather_elements(flat_positions(call.shape()), call[1], static_cast<int>(call.axis()));
    return sets_.merge({sets_of(call[0]), sets_.send(sets_of(call[2]), tensor_of(targets), call.shape())},
                       call.shape());
  }

  // The output has either one element for each group of inputs, or a whole line to which the group's set broadcasts.
  Tensor reduced(const Call& call, const Type& output) {
    const Tensor groups = sets_.reduce(sets_of(call[0]), kept_shape(call, {output}));
    return groups.size() == product(output.shape) ? groups.reshaped(output.shape) : groups;
  }

  Tensor accumulated(const Call& call, const Type& output) {
    const AxisLabels labels = label_axes(call, {output});
    const Axes& axes = labels.outputs[0];
    const std::int64_t axis = std::find(axes.begin(), axes.end(), AxisLabels::kOrdered) - axes.begin();
    return sets_.accumulate(pointwise(call, output.shape), axis, labels.reverse, labels.exclusive);
  }

  // What one operand of a matrix product contributes. Zeros of a constant on the other side contribute nothing.
  Tensor product_side(const Call& call, std::size_t side, const Shape& output) {
    const Var &own = call[side], &other = call[1 - side];
    if (!depends(own)) return compact_sets(own);
    if (!is_constant(other)) return sets_.reduce(sets_of(own), with_unit_axis(dims(own), own.rank() - 1 - side));

    // Both operands are read as if they had the output's axes and then the contracted one.
    const std::int64_t depth = call.shape(0).back();
    const auto lined_up = [&](const Var& operand, std::size_t position) {
      const Var lines = position == 0 ? unsqueeze(operand, {-2}) : unsqueeze(matrix_transpose(operand), {-3});
      return tensor_of(lines).broadcast_to(concatenated(output, {depth}));
    };
    const Tensor sets = lined_up(sets_of(own), side);
    const Tensor used = lined_up(other != 0, 1 - side);
    return sets_.build(output, [&](std::int64_t i, Indices& parts) {
      const auto* set = elements<std::int64_t>(sets) + offset_at(i, output, sets.strides(), output.size());
      const auto* use = elements<bool>(used) + offset_at(i, output, used.strides(), output.size());
      const std::int64_t set_step = sets.strides().back(), use_step = used.strides().back();
      for (std::int64_t k = 0; k < depth; ++k) {
        if (use[k * use_step]) parts.push_back(set[k * set_step]);
      }
    });
  }

  Tensor windowed(const Call& call, Tensor sets) {
    for (std::int64_t axis = 2; axis < call.rank(); ++axis)
      sets = sets_.along(sets, axis, call.op.structure.window(call, axis - 2));
    return sets;
  }

  // Every channel counts as reaching every other, and every weight every output.
  Tensor convolved(const Call& call, const Shape& output) {
    const Tensor pixels = sets_.reduce(sets_of(call[0]), with_unit_axis(call.shape(0), 1));
    return sets_.merge({windowed(call, pixels), sets_.reduce(sets_of(call[1]), {})}, output);
  }

  IndexSets& sets_;
  std::vector<Tensor> values_;
};

}  // namespace

Sparsity detect_sparsity(const Function& f, const Type& argument) {
  const Tensor type = make_abstract(argument.dtype, argument.shape);
  const Closure closure = trace_closure(f, {type});
  if (closure.graph->outputs.size() != 1) {
    fail("SparseJacobian: the function must have one result, but has {}", closure.graph->outputs.size());
  }

  const EagerScope eagerly;
  IndexSets sets(type.size());
  Dependence dependence(sets);
  Vars arguments = {dependence.unknown(type, IndexSets::singletons(argument.shape))};
  for (const Var& capture : closure.captures) {
    const bool constant = is_plain(capture) && is_constant(capture);
    arguments.push_back(constant ? Var(tensor_of(capture).to(Device()))
                                 : dependence.unknown(make_abstract(capture.dtype(), dims(capture))));
  }
  const Var result = Replay(*closure.graph)(arguments)[0];
  if (!is_float(result.dtype()) || !is_known(dims(result))) {
    fail("SparseJacobian: the result is {}, but must be a float of fixed shape",
         describe(result.dtype(), dims(result)));
  }

  Csr pattern{.rows = product(dims(result)), .columns = type.size(), .row_starts = {0}};
  for (const std::int64_t set : dependence.sets_of(result).to_vector<std::int64_t>()) {
    const Indices row = sets.positions(set);
    pattern.column_indices.insert(pattern.column_indices.end(), row.begin(), row.end());
    pattern.row_starts.push_back(std::ssize(pattern.column_indices));
  }
  return {std::move(pattern), {result.dtype(), dims(result)}};
}

}  // namespace spool::detail
