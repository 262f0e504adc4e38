#pragma once

#include <spool/operand.hpp>
#include <string_view>

SPOOL_API_BEGIN
namespace spool::detail {

template <std::size_t N>
struct Name {
  char letters[N];

  constexpr Name(const char (&literal)[N]) { std::copy_n(literal, N, letters); }
};

const OpDef& find_builtin(std::string_view name);

/// A built-in operator, looked up once.
template <Name Op>
const OpDef& builtin() {
  static const OpDef& definition = find_builtin(Op.letters);
  return definition;
}

template <Name Op, class... Arguments>
Var call(const Arguments&... operands) {
  return invoke(builtin<Op>(), {&operands...});
}

}  // namespace spool::detail
SPOOL_API_END
