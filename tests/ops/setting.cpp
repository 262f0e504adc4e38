#include "setting.hpp"

#include "lower/cost.hpp"
#include "runtime/context.hpp"

namespace spool::test {
namespace {

Function of_one_argument(const Function& f, const Vars& arguments, std::size_t position) {
  return [&f, &arguments, position](X x) { return f(replaced(arguments, {position}, {x})); };
}

}  // namespace

Venue& venue() {
  static Venue chosen;
  return chosen;
}

Vars moved(const Vars& values, Device device) {
  Vars copies;
  for (const Var& x : values) copies.push_back(x.to(device));
  return copies;
}

Vars Setting::call(const Function& f, const Vars& arguments) const {
  const detail::Scoped forced(detail::force_scalar_code, as_scalar_code);
  return moved((compiled ? compile(f) : f)(moved(arguments, venue().device)), Device());
}

Vars Setting::run(const Function& f, In arguments) const {
  Vars vars;
  for (const Array& argument : arguments) vars.push_back(argument.var(dtype));
  return call(f, vars);
}

Var Setting::gradient(const Function& f, In arguments, double cotangent) const {
  const auto pulled = [&](const Vars& vars) {
    const Pullback pullback = vjp(of_one_argument(f, vars, 0), {vars[0]});
    return pullback.pull(ones_like(pullback.values[0]) * cotangent);
  };
  return value(pulled, arguments);
}

Var Setting::tangent(const Function& f, In arguments, double direction) const {
  const auto pushed = [&](const Vars& vars) {
    return jvp(of_one_argument(f, vars, 0), {vars[0]}, {ones_like(vars[0]) * direction}).tangents;
  };
  return value(pushed, arguments);
}

void for_each_setting(const std::function<void(const Setting&)>& check) {
  for (const DType dtype : {float32, float64}) {
    for (const bool compiled : venue().compiled) {
      INFO(fmt::format("{}, {}", to_string(dtype), compiled ? "compiled" : "eager"));
      CHECK_NOTHROW(check({dtype, compiled}));
    }
    INFO(fmt::format("{}, as scalar code", to_string(dtype)));
    if (venue().device.is_cpu()) CHECK_NOTHROW(check({dtype, true, true}));
  }
}

void for_each_width(const std::function<void(const Setting&, const Same&)>& check) {
  for (const Shape& shape : {Shape(), Shape{37}}) {
    INFO("shape ", to_string(shape));
    for_each_setting(
        [&](const Setting& setting) { check(setting, [&](double value) { return filled_with(shape, value); }); });
  }
}

Function derivative(const Function& f, std::size_t argument) {
  return [f, argument](const Vars& vars) { return gradients_of(of_one_argument(f, vars, argument), {vars[argument]}); };
}

}  // namespace spool::test
