// Var::grad() under compile(f).
#include "agreement.hpp"
#include "engine/expect.hpp"

using namespace spool;

namespace {

struct Model {
  Var backward(const Var& x) const {
    Tape tape;
    Var loss = w * x + frozen;
    tape.backward(loss);
    return loss;
  }

  Var w = parameter(scalar(1.0), "w"), frozen = parameter(scalar(5.0), "frozen");
};

void descend(const Var& w) {
  w.assign(w - w.grad());
  w.clear_grad();
}

}  // namespace

TEST_CASE("gradients that would have to leave a compiled function are refused, and the parameters still train") {
  const Model model;
  CHECK_REFUSES(compile([&](const Var& x) { return model.backward(x); })(scalar(2.0)), "backward()", "inside");
  CHECK_FALSE(model.w.grad().defined());
  CHECK_FALSE(model.frozen.grad().defined());
  model.backward(scalar(3.0));
  CHECK(model.w.grad().item() == 3);
}

TEST_CASE("a gradient from outside is never frozen into a plan") {
  const Model model;
  model.backward(scalar(3.0));
  const auto step = [&](const Var& x) { return descend(model.w), x; };
  CHECK_REFUSES(compile(step)(scalar(2.0)), "\"w\"", "outside");
  CHECK_REFUSES(compile([&](const Var& x) { return step(model.backward(x)); })(scalar(2.0)), "\"w\"", "outside");
  CHECK(model.w.grad().item() == 3);
  CHECK(model.w.item() == 1);
}

TEST_CASE("a compiled step may leave some parameters untrained") {
  const Model model;
  const Function step = compile([&](const Var& x) {
    Var loss = model.backward(x);
    descend(model.w);
    return loss;
  });
  step(scalar(2.0));
  step(scalar(3.0));
  step(tensor<double>({1, 1}));
  CHECK(model.w.item() == -6);
  CHECK_REFUSES(model.frozen.grad(), "\"frozen\"", "compile");
  model.backward(scalar(3.0));
  CHECK(model.frozen.grad().item() == 1);
}
