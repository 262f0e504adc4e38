#include "pointwise/formulas.hpp"

#include "op/pointwise.hpp"
#include "pointwise/polygamma.hpp"

namespace spool::detail {
namespace {

// Control flow for polygamma.hpp that builds its code instead of running it.
struct BuiltControl {
  using Number = ir::Value;
  ir::Builder& code;

  ir::Reference variable(const char* name, const Number& initial) const {
    return code.variable(name, float64, initial);
  }
  template <int Size>
  ir::Array zeros(const char* name) const {
    const ir::Array array = code.local(name, float64, Size);
    fill(array, Size, 0);
    return array;
  }
  Number number(const Number& counter) const { return cast(counter, float64); }
  Number counter(const Number& number) const { return cast(number, ir::kIndex); }
  void loop(const Number& count, ir::Builder::LoopBody body) const { code.loop("k", count, body); }
  void while_loop(FunctionRef<Number()> condition, ir::Builder::Body body) const { code.while_loop(condition, body); }
  void when(const Number& condition, ir::Builder::Body body) const { code.when(condition, body); }
  Number choose(const Number& condition, FunctionRef<Number()> a, FunctionRef<Number()> b) const {
    const ir::Reference chosen = variable("chosen", 0);
    code.when(
        condition, [&] { chosen = a(); }, [&] { chosen = b(); });
    return chosen;
  }
};

constexpr ir::MathFunction kPolygamma{
    "polygamma", 2, [](float order, float x) { return static_cast<float>(polygamma_value(order, x)); },
    polygamma_value};

}  // namespace

ir::Value division_formula(const Call& call, const ir::Value* x) {
  if (!is_float(call.dtype())) x[0].code().fail_if(x[1] == 0, ir::Status::division_by_zero, call.op.pointwise->fault);
  return x[0] / x[1];
}

// As integer_power() in exact.hpp.
ir::Value power_formula(const Call& call, const ir::Value* x) {
  const ir::Value &base = x[0], &exponent = x[1];
  if (is_float(call.dtype())) return pow(base, exponent);
  ir::Builder& code = base.code();
  code.fail_if(base == 0 && exponent < 0, ir::Status::division_by_zero, call.op.pointwise->fault);
  const ir::Value truncated = where(base == 1 || base == -1, where((exponent & 1) == 0, 1, base), 0);
  const ir::Reference power = code.variable("power", call.dtype(), where(exponent < 0, truncated, 1));
  const ir::Reference factor = code.variable("factor", call.dtype(), base);
  const ir::Reference rest = code.variable("rest", call.dtype(), exponent);
  code.while_loop([&] { return rest > 0; },
                  [&] {
                    power = where((rest & 1) == 1, power * factor, power);
                    factor *= factor;
                    rest /= 2;
                  });
  return power;
}

ir::Value polygamma_formula(const Call& call, const ir::Value* x) {
  ir::Builder& code = x[0].code();
  if (code.target().in_process) return math(kPolygamma, x[0], x[1]);
  return cast(polygammas::value(BuiltControl{code}, cast(x[0], float64), cast(x[1], float64)), call.dtype());
}

ir::Value library_formula(std::string_view name, const Call& call, const ir::Value* x) {
  const ir::Builder& code = x[0].code();
  const ir::Value first = code.widen(x[0]);
  return cast(call.size() == 1 ? math(name, first) : math(name, first, code.widen(x[1])), call.dtype());
}

void emit_pointwise(const Emission& call) {
  const Shape& shape = call.result_shape();
  std::vector<ir::Strided> operands;
  for (std::size_t i = 0; i < call.size(); ++i)
    operands.push_back({call.input_arrays[i], broadcast_strides(call.shape(i), call.strides(i), shape)});
  operands.push_back({call.output_arrays[0], contiguous_strides(shape)});
  for_each_position(call.code, shape, std::move(operands), [&](const ir::Arrays& at) {
    std::vector<ir::Value> elements;
    for (std::size_t i = 0; i < call.size(); ++i) elements.push_back(*at[i]);
    *at.back() = call.op.pointwise->formula(call, elements.data());
  });
}

}  // namespace spool::detail
