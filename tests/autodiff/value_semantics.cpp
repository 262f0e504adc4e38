// A value keeps its elements, and its derivative, whatever is written later.
#include <spool/spool.hpp>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

TEST_CASE("a snapshot of a parameter stays as it was") {
  const std::vector<std::function<Var(const Var&)>> snapshots = {
      [](const Var& p) { return stop_gradient(p); },
      [](const Var& p) { return reshape(p, {2}); },
      [](const Var& p) { return transpose(p); },
      [](const Var& p) { return p[all]; },
      [](const Var& p) { return p[Range(0, 2)]; },
      [](const Var& p) { return cast(p, float64); },
      [](const Var& p) { return expand(p, {2}); },
      [](const Var& p) { return max(Vars{p}); },
      [](const Var& p) { return checkpoint([](const Var& x) { return x; })(p); },
      [](const Var& p) {
        return cond(
            scalar(true), [&] { return p; }, [&] { return -p; })[0];
      }};
  for (std::size_t k = 0; k < snapshots.size(); ++k) {
    CAPTURE(k);
    const Var p = parameter(numbers({1, 2}), "p");
    const Function moved = [&](const Var& step) {
      const Var old = snapshots[k](p);
      p.assign(p + step);
      return p - old;
    };
    for (const Function& f : {moved, compile(moved), Function(trace(moved, {{"step", float64, {}}}))})
      CHECK(near(f(number(3)), numbers({3, 3})));
    CHECK(near(p, numbers({10, 11})));
  }
}

TEST_CASE("a snapshot outlasts the updates of plans, which follow the parameter") {
  const Var p = parameter(numbers({1, 2}), "p");
  const auto double_it = [&] { p.assign(p * 2); };
  const Plan plan = compile(trace(double_it, {}));
  const Function compiled = compile(double_it);
  Workspace workspace(plan);
  const Tensor first = p.value();
  CHECK(plan.run(workspace, {}, {}).ok());
  const Var second = stop_gradient(p);
  compiled(Vars());
  const Var third = p[0];
  CHECK(plan.run(workspace, {}, {}).ok());
  CHECK(all_near({first, second, third, p}, {numbers({1, 2}), numbers({2, 4}), number(4), numbers({8, 16})}));

  const void* address = p.value().address();
  compiled(Vars());
  p.assign(p + 1);
  CHECK(p.value().address() == address);
}

TEST_CASE("a view of a parameter that was made before the tape has its share of the gradient") {
  const Var w = parameter(noise(1, {2, 3}), "w");
  const std::vector<std::function<Var(const Var&)>> views = {
      [](const Var& p) { return transpose(p); }, [](const Var& p) { return reshape(transpose(p), {6})[Range(1)]; },
      [](const Var& p) {
        return p[{1, 2}];
      },
      [](const Var& p) {
        return expand(p[0], {4, 3});
      }};
  for (const auto& view_of : views) {
    const Var view = view_of(w);
    const auto loss = [&](const Var& p, const Var& v) { return sum(sin(p)) * sum(cube(v)); };
    const Var expected = grad([&](const Var& p) { return loss(p, view_of(p)); })(w.value());
    const Function on_a_tape = [&] {
      Tape tape;
      return tape.gradient(loss(w, view), w);
    };
    CHECK(near(on_a_tape(), expected));
    CHECK(near(compile(on_a_tape)(), expected));
    CHECK(near(with_gradients(trace([&] { return loss(w, view); }, {}))(Vars())[1], expected));
    Tape tape;
    CHECK(near(tape.gradient(checkpoint([&] { return loss(w, view); })(), w), expected));
    CHECK(near(tape.gradient(loss(w, tape.watch(view)), w), expected));
    CHECK(near(tape.gradient(loss(w, reshape(pack(unpack(view)), view.shape())), w), expected));
    CHECK(near(tape.gradient(sum(stop_gradient(view)) + sum(view.value()), w), zeros({2, 3}, float64)));
  }
  const Var row = w[0];
  Tape tape;
  tape.backward(row);
  CHECK(near(w.grad(), matrix<double>({{1, 1, 1}, {0, 0, 0}})));
}

TEST_CASE("a view that its parameter has left behind is refused where its gradient is needed") {
  const Var w = parameter(numbers({1, 2}), "tied"), other = parameter(number(3));
  const Var view = w[Range({}, {}, -1)];
  const Function step = compile([&] {
    Tape tape;
    w.assign(w - tape.gradient(sum(w * view), w));
  });
  step(Vars());
  CHECK(all_near({w, view}, {numbers({-3, 0}), numbers({2, 1})}));
  CHECK_REFUSES(step(Vars()), "\"tied\"", "stop_gradient");
  CHECK_REFUSES(trace([&] { return w * view; }, {}), "\"tied\"");
  CHECK(near(trace([&] { return w * stop_gradient(view); }, {})(), numbers({-6, 0})));
  Tape tape;
  CHECK_REFUSES(tape.backward(sum(view)), "\"tied\"");
  CHECK(near(tape.gradient(other * sum(view), other), 3));
}

TEST_CASE("a wrapped buffer may be reused once a tape has seen it") {
  const Var w = parameter(numbers({1, 1}));
  std::vector<double> buffer(2);
  std::vector<std::int64_t> index(1);
  const Tensor sample = wrap(std::span(buffer));
  Tape outer, tape;
  Var loss = number(0);
  for (const int k : {1, 2, 3}) {
    buffer = {1.0 * k, 10.0 * k};
    index[0] = k % 2;
    loss += sum(square(w) * sample) + sum(w * outer.watch(sample)) + sum(gather(w, wrap(std::span(index))));
  }
  buffer = {0, 0};
  const Var slope = tape.gradient(loss, w);
  CHECK(near(slope, numbers({19, 182})));
  CHECK(near(outer.gradient(slope, w), numbers({12, 120})));
}

TEST_CASE("a trace keeps each state of a wrapped buffer") {
  std::vector<double> buffer(100);
  const Tensor sample = wrap(std::span(buffer));
  const auto f = [&](Var total) {
    for (const double value : {1, 2, 2}) {
      buffer[7] = value;
      total += sum(total * 0 + sample);
    }
    return total;
  };
  CHECK(near(trace(f, {{"x", float64, {}}})(number(0)), 5));
}

TEST_CASE("a write by the borrower of a tensor is noticed") {
  const Var w = parameter(number(1));
  const Tensor data = tensor<double>({2});
  Tape tape;
  const Var before = w * data;
  const auto loan = detail::lend(data);
  const Var during = w * data;
  CHECK(near(tape.gradient(before, w), 2));
  *static_cast<double*>(const_cast<void*>(data.address())) = 5;
  CHECK_REFUSES(tape.gradient(before, w), "written");
  CHECK(near(tape.gradient(during, w), 2));
}

TEST_CASE("the elements of a view's value() live as long as the view") {
  Tensor base = matrix<double>({{1, 2}, {3, 4}});
  const Var view = transpose(base);
  const std::span<const double> elements = view.value().data<double>();
  const Tensor other = full({2, 2}, 9, float64);
  CHECK(Numbers(elements.begin(), elements.end()) == Numbers{1, 3, 2, 4});
  base.edit<double>()[1] = 7;
  CHECK(view.value().data<double>()[2] == 7);
  CHECK(elements[0] == 1);
}

}  // namespace
}  // namespace spool::testing
