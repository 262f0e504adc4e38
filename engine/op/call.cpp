#include "op/call.hpp"

#include "dispatch/context.hpp"
#include "op/inference.hpp"

namespace spool::detail {

Shape Call::integers_in(std::size_t i) const {
  constexpr Dim kMaxLength = 1 << 16;
  require((dtype(i) == int64 || dtype(i) == int32) && rank(i) <= 1, "input {} must be a vector of integers, but is {}",
          i, describe(dtype(i), shape(i)));
  const Dim length = product(shape(i));
  require(is_known(length), "input {} must have a fixed length", i);
  require(length <= kMaxLength, "input {} has {} elements, too many for a list of sizes or axes", i, length);
  Tensor known = known_elements(inputs[i]);
  if (!known.defined()) return fresh_symbols(length);
  known = known.dtype() == int64 ? known.contiguous() : known.cast(int64);
  Shape values(elements<Dim>(known), elements<Dim>(known) + length);
  // Inference would take such a number for a size that is not known yet.
  require(is_abstract(tensor_of(inputs[i])) || is_known(values), "input {} has an element out of range", i);
  return values;
}

const AttrValue& Call::attr(std::string_view name) const {
  if (const AttrValue* given = attrs.find(name)) return *given;
  for (const AttrSpec& spec : op.attrs) {
    if (spec.name == name) return spec.fallback;
  }
  fail("has no attribute \"{}\"", name);
}

bool Call::has(std::string_view name) const { return !std::holds_alternative<std::monostate>(attr(name)); }

double Call::number(std::string_view name) const {
  const AttrValue& value = attr(name);
  const auto* whole = std::get_if<std::int64_t>(&value);
  return whole ? static_cast<double>(*whole) : std::get<double>(value);
}

std::int64_t Call::resolve(std::int64_t axis, std::int64_t rank) const {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Vars Call::with_inputs(std::span<const Var> others) const { return op.apply_all(others, attrs, outputs); }

void Call::fail_because(const std::string& reason) const { detail::fail("{}: {}", describe_place(op), reason); }

}  // namespace spool::detail
