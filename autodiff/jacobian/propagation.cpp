#include "jacobian/propagation.hpp"

#include "core/axis_labels.hpp"
#include "core/shapes.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kMaxSetTerms = 32;

// Like the value of a vmap, it has no elements once its tag is gone.
struct SetsWrapper final : Wrapper {
  SetsWrapper(const Tensor& type, SetTerms own) : Wrapper(Kind::mapped, type), terms(std::move(own)) {}

  SetTerms terms;
};

SetTerms& terms_of(const Var& var) { return static_cast<SetsWrapper*>(wrapper_of(var))->terms; }

Shape with_unit_axis(Shape shape, std::size_t axis) {
  shape[axis] = 1;
  return shape;
}

bool has_zero(const Var& constant) {
  const std::vector<double> numbers = unbroadcast(tensor_of(constant)).to_vector();
  return std::ranges::find(numbers, 0.0) != numbers.end();
}

}  // namespace

bool has_known_shapes(const Call& call) {
  return std::ranges::all_of(call.inputs, [](const Var& input) { return is_known(dims(input)); });
}

Var Propagation::unknown(Tensor type, SetTerms terms) const {
  // For a single element, the union is cheaper than the list.
  if (terms.size() > (type.size() == 1 ? 1 : kMaxSetTerms)) terms = {sets_.merge(terms)};
  Wrapper* wrapper = terms.empty() ? nullptr : new SetsWrapper(type, std::move(terms));
  return VarAccess::make(std::move(type), owner_, 0, wrapper);
}

bool Propagation::depends(const Var& var) const { return owner_of(var) == owner_ && wrapper_of(var); }

Tensor Propagation::compact_sets(const Var& var) {
  if (!depends(var)) return IndexSets::none();
  SetTerms& terms = terms_of(var);
  if (terms.size() > 1) terms = {sets_.merge(terms)};
  return terms[0];
}

SetTerms Propagation::through(const Call& call, const Types& results, std::size_t output) {
  const Shape& shape = results[output].shape;
  if (!is_known(shape) || !has_known_shapes(call)) return {everything(call)};
  if (call.op.pointwise) return pointwise(call);
  switch (call.op.structure.kind) {
    case Structure::identity: return depends(call[0]) ? terms_of(call[0]) : SetTerms();
    case Structure::placement: return moved(call, results);
    case Structure::scatter: return scattered(call, results);
    case Structure::reduction:
    case Structure::linewise: return {reduced(call, results)};
    case Structure::cumulative: return {accumulated(call, results)};
    case Structure::matrix_product: return {product_side(call, 0, shape), product_side(call, 1, shape)};
    case Structure::convolution: {
      // Every channel counts as reaching every other, and every weight every output.
      const Tensor pixels = sets_.reduce(sets_of(call[0]), with_unit_axis(call.shape(0), 1));
      return {windowed(call, pixels), sets_.reduce(compact_sets(call[1]), {})};
    }
    case Structure::pooling: return {windowed(call, sets_of(call[0]))};
    default: return call.op.structure.moved.empty() ? by_labels(call, results, output) : moved(call, results);
  }
}

// One set for the whole output.
Tensor Propagation::everything(const Call& call) {
  std::vector<Tensor> unions;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.op.shape_only.has(i)) unions.push_back(sets_.reduce(compact_sets(call[i]), {}));
  }
  return sets_.merge(unions);
}

// Positions stay apart along the axes whose labels the output shares, such as a batch, and mix along all others.
SetTerms Propagation::by_labels(const Call& call, const Types& results, std::size_t output) {
  const AxisLabels labels = label_axes(call, results);
  const Shape& shape = results[output].shape;
  const Axes& wanted = labels.outputs[output];
  SetTerms terms;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!depends(call[i]) || call.op.shape_only.has(i)) continue;
    Shape kept(call.rank(i), 1);
    Axes sources(shape.size(), -1);
    for (std::int64_t axis = 0; axis < call.rank(i); ++axis) {
      const std::int64_t label = labels.inputs[i][axis];
      const std::size_t target = std::ranges::find(wanted, label) - wanted.begin();
      if (label < 0 || target == shape.size() || shape[target] != call.shape(i)[axis] || sources[target] >= 0) continue;
      kept[axis] = shape[target];
      sources[target] = axis;
    }
    const Tensor groups = sets_.reduce(sets_of(call[i]), kept);
    Shape strides;
    for (const std::int64_t axis : sources) strides.push_back(axis < 0 ? 0 : groups.strides()[axis]);
    terms.push_back(make_view(groups, shape, {strides}));
  }
  return terms;
}

// Constant masks are how triangles and boundaries are written, so they are followed exactly.
SetTerms Propagation::pointwise(const Call& call) {
  if (is_builtin<"Where">(call.op) && has_elements(call[0]))
    return {tensor_of(where(call[0], compact_sets(call[1]), compact_sets(call[2])))};
  SetTerms terms;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!depends(call[i])) continue;
    if (is_builtin<"Mul", "ChainMul", "AbsorbingMul">(call.op) && has_elements(call[1 - i]) && has_zero(call[1 - i]))
      return {tensor_of(where(call[1 - i] == 0, 0, compact_sets(call[i])))};
    for (const Tensor& term : terms_of(call[i])) {
      const auto is_same = [&](const Tensor& other) { return &header(other) == &header(term); };
      if (std::ranges::none_of(terms, is_same)) terms.push_back(term);
    }
  }
  return terms;
}

// The operator moves the sets as it would the elements, and fills in with zero, the empty set.
SetTerms Propagation::moved(const Call& call, const Types& results) {
  Vars inputs = call.from(0);
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (call.op.typed.has(i)) {
      inputs[i] = call.op.shape_only.has(i) ? IndexSets::none().broadcast_to(call.shape(i)) : sets_of(call[i]);
    } else if (!has_elements(call[i])) {
      return by_labels(call, results, 0);
    }
  }
  return {tensor_of(call.with_inputs(inputs)[0])};
}

SetTerms Propagation::scattered(const Call& call, const Types& results) {
  if (!has_elements(call[1])) {
    // Wherever the updates go, the data stays in its place.
    const Vars updates = {unknown(make_abstract(call.dtype(), call.shape())), call[1], call[2]};
    SetTerms terms = by_labels({call.op, updates, call.attrs}, results, 0);
    terms.push_back(compact_sets(call[0]));
    return terms;
  }
  if (call.text("reduction") != "add") return moved(call, results);
  const Var targets = gather_elements(flat_positions(call.shape()), call[1], static_cast<int>(call.axis()));
  return {compact_sets(call[0]), sets_.send(sets_of(call[2]), tensor_of(targets), call.shape())};
}

// The output has either one element for each group of inputs, or a whole line to which the group's set broadcasts.
Tensor Propagation::reduced(const Call& call, const Types& results) {
  const Tensor groups = sets_.reduce(sets_of(call[0]), kept_shape(call, results));
  return groups.size() == product(results[0].shape) ? groups.contiguous().reshaped(results[0].shape) : groups;
}

Tensor Propagation::accumulated(const Call& call, const Types& results) {
  const AxisLabels labels = label_axes(call, results);
  const Axes& axes = labels.outputs[0];
  const std::int64_t axis = std::ranges::find(axes, AxisLabels::kOrdered) - axes.begin();
  return sets_.accumulate(sets_.merge(pointwise(call)).broadcast_to(results[0].shape), axis, labels.reverse,
                          labels.exclusive);
}

// What one operand of a matrix product contributes. Zeros of a constant on the other side contribute nothing.
Tensor Propagation::product_side(const Call& call, std::size_t side, const Shape& output) {
  const Var &own = call[side], &other = call[1 - side];
  if (!depends(own)) return IndexSets::none();
  if (!has_elements(other) || !has_zero(other))
    return sets_.reduce(sets_of(own), with_unit_axis(dims(own), own.rank() - 1 - side));

  // Both operands are read as if they had the output's axes and then the contracted one.
  const std::int64_t depth = call.shape(0).back();
  const auto lined_up = [&](const Var& operand, std::size_t position) {
    const Var lines = position == 0 ? unsqueeze(operand, {-2}) : unsqueeze(matrix_transpose(operand), {-3});
    return tensor_of(lines).broadcast_to(concatenated(output, {depth}));
  };
  const Tensor sets = lined_up(sets_of(own), side);
  const Tensor used = lined_up(other != 0, 1 - side);
  return sets_.build(output, [&](std::int64_t i, SetIds& parts) {
    const auto* set = elements<SetId>(sets) + offset_at(i, output, sets.strides(), output.size());
    const auto* use = elements<bool>(used) + offset_at(i, output, used.strides(), output.size());
    const std::int64_t set_step = sets.strides().back(), use_step = used.strides().back();
    for (std::int64_t k = 0; k < depth; ++k) {
      if (use[k * use_step]) parts.push_back(set[k * set_step]);
    }
  });
}

Tensor Propagation::windowed(const Call& call, Tensor sets) {
  for (std::int64_t axis = 2; axis < call.rank(); ++axis)
    sets = sets_.along(sets, axis, call.op.structure.window(call, axis - 2));
  return sets;
}

}  // namespace spool::detail
