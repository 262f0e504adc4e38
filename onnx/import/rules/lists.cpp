#include "import/rules/lists.hpp"

#include "dispatch/inference.hpp"

namespace spool::detail::onnx {

Var setting_input(const OnnxNode& node, std::size_t i) {
  const std::optional<Tensor> known = node.known(i);
  return known ? Var(known->clone()) : node[i];
}

Var single_element(const Var& value) { return value.rank() == 0 ? value : reshape(value, Shape()); }

Var attribute_or_input(OnnxNode& node, std::string_view name, std::size_t i) {
  if (node.has_input(i)) return node[i];
  return node.has(name) ? Var(to_tensor(node.integers(name))) : Var();
}

std::optional<Shape> traced_integers(const Var& list) {
  if (!kIndices.has(list.dtype()) || list.rank() > 1) return std::nullopt;
  if (dims(list) == Shape{0}) return Shape();
  const Tensor known = known_elements(list);
  if (!known.defined() || known.size() > kMaxKnownElements) return std::nullopt;
  const std::vector<Dim> values = known.to_vector<Dim>();
  return Shape(values.begin(), values.end());
}

Var along_axis_input(const Var& axis, int rank, FunctionRef<Var(int)> along) {
  if (const std::optional<std::int64_t> known = known_integer(axis))
    return along(static_cast<int>(OnnxNode::resolve(*known, rank)));
  Vars results;
  for (int each = 0; each < rank; ++each) results.push_back(along(each));
  return gather(stack(results), single_element(axis));
}

Var apply_with_lists(const OpDef& op, const Var& x, std::vector<NamedList> lists, Attrs attrs) {
  for (; !lists.empty(); lists.pop_back()) {
    if (!lists.back().list.defined()) continue;
    const std::optional<Shape> values = traced_integers(lists.back().list);
    if (!values || !is_known(*values)) break;
    attrs = attrs.with(lists.back().name, *values);
  }
  Vars inputs = {x};
  for (const NamedList& named : lists) inputs.push_back(named.list);
  return op(inputs, attrs);
}

}  // namespace spool::detail::onnx
