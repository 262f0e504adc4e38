// Finding and applying the built-in operators by name.
#pragma once

#include <algorithm>
#include <spool/ops/movement.hpp>
#include <spool/ops/pointwise.hpp>
#include <spool/ops/reduce.hpp>

#include "core/families.hpp"
#include "dispatch/operands.hpp"
#include "op/identity.hpp"

namespace spool::detail {

class Registry;

/// The operators of this layer, and whatever has been added since. A program that calls this links them all.
Registry& registry();

/// A pointwise operator whose name is only known at run time.
const OpDef& find_pointwise(std::string_view name);

const OpDef& find_in(const OpList& family, std::string_view name);

template <std::size_t N>
struct Name {
  char letters[N];

  constexpr Name(const char (&literal)[N]) { std::copy_n(literal, N, letters); }
  constexpr std::string_view view() const { return {letters, N - 1}; }
};

/// A built-in operator, looked up once.
template <Name Op>
const OpDef& builtin() {
  if constexpr (Op.view() == "Identity") {
    return identity_operator();
  } else {
    static const OpDef& definition = find_in(defined_once<family_of(Op.view()).define>(), Op.view());
    return definition;
  }
}

/// Applies a built-in operator that has one output.
template <Name Op>
Var op(std::initializer_list<Var> inputs, const Attrs& attrs = {}) {
  return builtin<Op>()(inputs, attrs);
}

/// The same for Operands, with its attributes at their defaults.
template <Name Op, class... Arguments>
Var call(const Arguments&... operands) {
  return invoke(builtin<Op>(), {&operands...});
}

/// Whether `definition` is one of these built-ins. It is for matching a pattern of particular operators. An analysis of
/// all operators reads OpDef::structure. It compares names, which are unique, so that it links no operator.
template <Name... Ops>
bool is_builtin(const OpDef& definition) {
  static_assert(((Ops.view() == "Identity" || family_of(Ops.view()).has(Ops.view())) && ...));
  return ((definition.name == Ops.view()) || ...);
}

}  // namespace spool::detail
