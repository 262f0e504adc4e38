// Reductions, and the operators that work along one axis.
#include "core/shapes.hpp"
#include "kernels/pointwise.hpp"
#include "reduce/folding.hpp"

namespace spool::detail::c99 {
namespace {

void write_folding(Procedure& code, const Call& call) {
  const Folding folding = as_folding(call).value_or(Folding());
  Shape reduced = call.shape();
  for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
    if (folding.kept[axis] != 1) reduced[axis] = 1;
  }
  Pointer x = code.input(0, "x"), y = code.output(0, "y");
  Nest outer(code);
  outer.walk("i", folding.kept, {{&x, call.strides()}, {&y, contiguous_strides(folding.kept)}});
  const auto each_term = [&](const auto& body) {
    Nest inner(code);
    inner.walk("k", reduced, {{&x, call.strides()}});
    body();
  };
  if (folding.fold == Fold::sum) {
    const Sum sum(code, "sum", x.dtype, product(reduced));
    each_term([&] { sum.add(*x); });
    return code.line("{} = {};", *y, sum.total());
  }
  const char* step = folding.fold == Fold::product ? "Mul" : folding.fold == Fold::max ? "Max" : "Min";
  code.line("{} result = {};", type_name(x.dtype), folding.fold == Fold::product ? "1" : *x);
  each_term([&] { code.line("result = {};", formula(step, x.dtype, {"result", *x})); });
  code.line("{} = result;", *y);
}

// Visits each line along the call's axis. The pointers, which are to contiguous arrays, move to its first element.
class Lines : public AxisSplit {
 public:
  Lines(Code& code, const Call& call, std::initializer_list<Pointer*> pointers, Pointer* one_each = nullptr)
      : AxisSplit(call.shape(), call.axis()), nest_(code) {
    std::vector<Nest::Walker> walkers;
    for (Pointer* pointer : pointers) walkers.push_back({pointer, {length * inner, 1}});
    if (one_each) walkers.push_back({one_each, {inner, 1}});
    nest_.walk("i", {outer, inner}, walkers);
  }

  /// Element k of the line, counted from either end.
  std::string element(const Pointer& first, const std::string& k, bool reverse = false) const {
    return *(reverse ? first.plus((length - 1) * inner).plus(k, -inner) : first.plus(k, inner));
  }

 private:
  Nest nest_;
};

void write_cumsum(Procedure& code, const Call& call) {
  Pointer x = code.input(0, "x"), y = code.output(0, "y");
  const Lines lines(code, call, {&x, &y});
  const Sum sum(code, "sum", x.dtype, lines.length);
  Nest nest(code);
  const std::string k = nest.loop("k", lines.length);
  const bool reverse = call.flag("reverse");
  if (!call.flag("exclusive")) sum.add(lines.element(x, k, reverse));
  code.line("{} = {};", lines.element(y, k, reverse), sum.total());
  if (call.flag("exclusive")) sum.add(lines.element(x, k, reverse));
}

void write_recurrence(Procedure& code, const Call& call) {
  Pointer a = code.input(0, "a"), b = code.input(1, "b"), y = code.output(0, "y");
  const Lines lines(code, call, {&a, &b, &y});
  code.line("{} state = {};", type_name(y.dtype), literal(y.dtype, call.number("initial")));
  Nest nest(code);
  const std::string k = nest.loop("k", lines.length);
  const bool reverse = call.flag("reverse");
  code.line("{} = state;", lines.element(y, k, reverse));
  // From zero it carries a cotangent, and a zero cotangent stays zero.
  const char* times = call.number("initial") == 0 ? "ChainMul" : "Mul";
  code.line("state = ({}) + {};", formula(times, y.dtype, {"state", lines.element(a, k, reverse)}),
            lines.element(b, k, reverse));
}

void write_arg_extreme(Procedure& code, const Call& call) {
  Pointer x = code.input(0, "x"), y = code.output(0, "y");
  const Lines lines(code, call, {&x}, &y);
  code.line("int32_t best = 0;");
  {
    Nest nest(code);
    const std::string k = nest.loop("k", lines.length);
    code.line("const {} candidate = {}, leader = {};", type_name(x.dtype), lines.element(x, k),
              lines.element(x, "best"));
    const std::string wins =
        text("candidate {}{} leader", call.op.name == "ArgMax" ? ">" : "<", call.flag("select_last_index") ? "=" : "");
    code.line("if ({}{}) best = {};", wins, is_float(x.dtype) ? " || (isnan(candidate) && !isnan(leader))" : "", k);
  }
  code.line("{} = best;", *y);
}

void write_argsort(Procedure& code, const Call& call) {
  Pointer x = code.input(0, "x"), y = code.output(0, "y");
  const Lines lines(code, call, {&x, &y});
  code.line("{};", helper_call("argsort", x.dtype,
                               {x.address(), to_text(lines.length), to_text(lines.inner),
                                literal(boolean, call.flag("descending")), y.address()}));
}

}  // namespace

Rules reduction_rules() {
  return {{"ReduceSum", write_folding},     {"ReduceProd", write_folding},     {"ReduceMax", write_folding},
          {"ReduceMin", write_folding},     {"ExpandGradient", write_folding}, {"CumSum", write_cumsum},
          {"Recurrence", write_recurrence}, {"ArgMax", write_arg_extreme},     {"ArgMin", write_arg_extreme},
          {"ArgSort", write_argsort}};
}

}  // namespace spool::detail::c99
