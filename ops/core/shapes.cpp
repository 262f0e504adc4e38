#include "core/shapes.hpp"

#include "dispatch/inference.hpp"
#include "tensor/layout.hpp"

namespace spool {
namespace detail {

Var settled(const Var& integers) {
  if (is_plain(integers) && !is_abstract(tensor_of(integers))) return integers;
  const Tensor known = known_elements(integers);
  if (!known.defined()) return integers;
  const std::vector<Dim> values = known.to_vector<Dim>();
  return is_known(Shape(values.begin(), values.end())) ? known.clone() : integers;
}

std::optional<std::int64_t> known_integer(const Var& integer) {
  if (!kIndices.has(integer.dtype()) || tensor_of(integer).size() != 1) return std::nullopt;
  const Tensor known = known_elements(integer);
  if (!known.defined() || !is_known(known.item<Dim>())) return std::nullopt;
  return known.item<Dim>();
}

Var extent(const Var& x, std::int64_t axis) {
  const int resolved = static_cast<int>(axis < 0 ? axis + x.rank() : axis);
  return shape_of(x, resolved, resolved + 1);
}

Var extent(const Var& x, std::int64_t begin, std::int64_t end) {
  const Dim size = product(dims(x), begin, end);
  if (is_known(size)) return to_tensor({size});
  const Var sizes = shape_of(x, static_cast<int>(begin), static_cast<int>(end));
  return end - begin == 1 ? sizes : prod(sizes, {}, true);
}

Var shape_with(const Var& x, std::int64_t axis, const Sizes& sizes) {
  return Sizes{shape_of(x, 0, static_cast<int>(axis)), sizes.vector(), shape_of(x, static_cast<int>(axis) + 1)}
      .vector();
}

Var filled(double value, DType dtype, const Sizes& shape) {
  const Tensor one = full({}, value, dtype);
  return dims(shape.vector()) == Shape{0} ? one : expand(one, shape);
}

Var positions(const Var& x, std::int64_t axis) {
  const std::int64_t later = x.rank() - 1 - (axis < 0 ? axis + x.rank() : axis);
  const Var line = arange(extent(x, axis));
  return later == 0 ? line : unsqueeze(line, axis_range(1, later + 1));
}

Var sum_like(const Var& x, const Var& like) { return dims(x) == dims(like) ? x : op<"ExpandGradient">({x, like}); }

Var expand_like(const Var& x, const Var& like) { return dims(x) == dims(like) ? x : expand(x, shape_of(like)); }

Var reshape_like(const Var& x, const Var& like) { return dims(x) == dims(like) ? x : reshape(x, shape_of(like)); }

Var move_axis(const Var& x, std::int64_t from, std::int64_t to) {
  from += from < 0 ? x.rank() : 0;
  to += to < 0 ? x.rank() : 0;
  if (from == to) return x;
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Var matrix_transpose(const Var& x) { return move_axis(x, -1, -2); }

std::optional<Shape> list_argument(const Call& call, std::string_view name, std::size_t index) {
  if (!call.has(name)) return index < call.size() ? std::optional(call.integers_in(index)) : std::nullopt;
  call.require(index >= call.size(), "\"{}\" is given both as an attribute and as input {}", name, index);
  call.require(is_known(call.integers(name)), "\"{}\" has an entry out of range", name);
  return call.integers(name);
}

SmallVector<bool, 8> named_axes(const Call& call, const Axes& axes, std::int64_t rank) {
  SmallVector<bool, 8> named(rank);
  for (const std::int64_t axis : axes) {
    call.require(!std::exchange(named[call.resolve(axis, rank)], true), "axes {} name an axis twice", axes);
  }
  return named;
}

Shape broadcast_inputs(const Call& call, std::size_t first) {
  Shape shape = call.shape(first);
  for (std::size_t i = first + 1; i < call.size(); ++i) {
    std::optional<Shape> wider = broadcast(shape, call.shape(i));
    call.require(wider.has_value(), "input {} has shape {}, which does not broadcast with {}", i, call.shape(i), shape);
    shape = std::move(*wider);
  }
  return shape;
}

Types same_as_input(const Call& call) { return {call.type()}; }

}  // namespace detail

using namespace detail;

Sizes::Sizes(const Shape& shape) : vector_(to_tensor(shape)) {}

Sizes::Sizes(std::initializer_list<Operand> parts) {
  Vars pieces;
  Shape known;
  for (const Operand& part : parts) {
    const Var given = var_of(part);
    if (given.dtype() != int64 || given.rank() > 1) {
      fail("a size must be an integer, or an int64 scalar or vector, but is {}", describe(given.dtype(), dims(given)));
    }
    const Var piece = settled(given);
    if (is_plain(piece) && !is_abstract(tensor_of(piece))) {
      const Tensor values = tensor_of(piece).to(Device()).contiguous();
      known.append(elements<Dim>(values), elements<Dim>(values) + values.size());
      continue;
    }
    if (!known.empty()) pieces.emplace_back(to_tensor(std::exchange(known, {})));
    pieces.push_back(piece.rank() == 1 ? piece : unsqueeze(piece, {0}));
  }
  if (!known.empty() || pieces.empty()) pieces.emplace_back(to_tensor(known));
  vector_ = pieces.size() == 1 ? pieces[0] : concat(pieces);
}

}  // namespace spool
