#include "reduce/folding.hpp"

#include <spool/detail/pointwise/definitions.hpp>

#include "cpu/tile_program.hpp"
#include "op/emission.hpp"

namespace spool::detail {

Kernel bind_folding(const Call& call, const Folding& folding) {
  TileProgram program(call.shape());
  program.reduce(program.load(0, call.dtype(), call.shape(), call.strides()), folding.fold, folding.kept, 0);
  return std::move(program).finish();
}

ir::Value fold_terms(Fold fold, const ir::Value& a, const ir::Value& b) {
  if (fold == Fold::sum || fold == Fold::product) return fold == Fold::sum ? a + b : a * b;
  return fold == Fold::max ? pointwise::Max::value(a, b) : pointwise::Min::value(a, b);
}

void emit_folding(const Emission& call) {
  ir::Builder& code = call.code;
  const Folding folding = as_folding(call).value_or(Folding());
  Shape folded = call.shape();
  for (std::size_t axis = 0; axis < folded.size(); ++axis) {
    if (folding.kept[axis] != 1) folded[axis] = 1;
  }
  const bool is_extreme = folding.fold == Fold::max || folding.fold == Fold::min;
  const DType wide = is_extreme ? call.dtype() : code.wide(call.dtype());
  const auto fold = [&](const ir::Array& x) -> ir::Value {
    const auto for_each_term = [&](ir::Builder::LoopBody body) {
      walk(code, "k", folded, {{x, call.strides()}}, ir::LoopKind::sequential,
           [&](const ir::Arrays& at) { body(cast(*at[0], wide)); });
    };
    if (folding.fold == Fold::sum) {
      const ir::Sum sum(code, wide, product(folded));
      for_each_term([&](const ir::Value& term) { sum.add(term); });
      return sum.total();
    }
    const ir::Reference total = code.variable("total", wide, is_extreme ? ir::Value(*x) : 1);
    for_each_term([&](const ir::Value& term) { total = fold_terms(folding.fold, total, term); });
    return total;
  };
  for_each_position(code, folding.kept,
                    {{call.input(0, "x"), call.strides()}, {call.output(0, "y"), contiguous_strides(folding.kept)}},
                    [&](const ir::Arrays& at) { *at[1] = cast(fold(at[0]), call.dtype()); });
}

}  // namespace spool::detail
