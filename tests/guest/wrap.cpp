#include <spool/spool.hpp>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

template <class X>
concept Wrappable = requires(X&& x) {
  wrap(std::forward<X>(x));
};
static_assert(Wrappable<std::span<const float>> && !Wrappable<std::vector<float>> && !Wrappable<std::span<short>>);

TEST_CASE("a wrapped tensor is the caller's memory") {
  double values[] = {1, 2, 3, 4, 5, 6};
  Tensor x = wrap(values, {2, 3});
  CHECK(x.data<double>().data() == values);
  values[5] = 60;
  x.edit<double>()[0] = 10;
  CHECK(sum(x).item() == 84);
  CHECK(values[0] == 10);
  CHECK(x.sliced(1, 1, 3).address() == values + 1);
  CHECK(wrap(std::span(values)).shape() == Shape{6});
  CHECK(wrap(values + 1, {}).item() == 2);
  CHECK(wrap(static_cast<void*>(values), int64, {6}).dtype() == int64);
  CHECK(sum(wrap(std::span<const float>())).item() == 0);
}

TEST_CASE("strides may be in any order, leave gaps, run backwards or repeat") {
  double values[] = {1, 2, 3, 4, 5, 6};
  const auto read = [&](int first, const Shape& shape, const Shape& strides) {
    return (Var(wrap(values + first, shape, {strides})) + 0).to_vector();
  };
  CHECK(read(0, {2, 3}, {1, 2}) == Numbers{1, 3, 5, 2, 4, 6});
  CHECK(read(1, {2}, {3}) == Numbers{2, 5});
  CHECK(read(5, {2, 2}, {-3, -1}) == Numbers{6, 5, 3, 2});
  CHECK(read(0, {2, 2}, {0, 1}) == Numbers{1, 2, 1, 2});
  CHECK(read(0, {1, 2}, {INT64_MIN, 2}) == Numbers{1, 3});

  wrap(values + 5, {2}, {{-2}}).copy_from(tensor<double>({-1, -2}));
  CHECK(read(0, {6}, {}) == Numbers{1, 2, 3, -2, 5, -1});
  Tensor windows = wrap(values, {4, 3}, {{1, 1}});
  CHECK(windows.at({3, 1}) == 5);
  CHECK_REFUSES(windows.copy_from(zeros({4, 3}, float64)), "overlap");
}

TEST_CASE("a description that cannot be right is refused") {
  double values[6] = {};
  CHECK_REFUSES(wrap(static_cast<float*>(nullptr), {2}), "null", "float32[2]");
  CHECK_REFUSES(wrap(reinterpret_cast<char*>(values) + 2, float64, {1}), "not aligned");
  CHECK_REFUSES(wrap(values, static_cast<DType>(9), {1}), "9", "type");
  CHECK_REFUSES(wrap(values, {-1}), "negative");
  CHECK_REFUSES(wrap(values, {INT64_MAX, 2}), "too many elements");
  CHECK_REFUSES(wrap(values, {2, 3}, {{1}}), "needs 2 strides");
  for (const std::int64_t stride : {INT64_MAX, INT64_MIN, INT64_MAX / 4, -(std::int64_t{1} << 56)})
    CHECK_REFUSES(wrap(values, {3}, {{stride}}), "past any memory");
  CHECK_REFUSES(wrap(std::span(values), {2, 2}), "needs 4 values", "has 6");
  CHECK_REFUSES(wrap(std::span(values), {2, 2}, {{5, 1}}), "outside the span");
  CHECK_REFUSES(wrap(std::span(values), {2}, {{-1}}), "outside the span");
  CHECK(wrap(std::span(values), {2, 2}, {{4, 1}}).size() == 4);
}

TEST_CASE("nothing writes to const memory") {
  const std::vector<double> values = {1, 2};
  std::vector<Tensor> constant = {wrap(std::span(values))};
  for (Tensor view : {constant[0], constant[0].sliced(0, 0, 1), reshape(constant[0], {2, 1}).value()}) {
    CHECK_FALSE(view.is_writable());
    CHECK_REFUSES(view.edit<double>(), "read-only");
    CHECK_REFUSES(view.copy_from(view.clone()), "read-only");
    CHECK(view.clone().is_writable());
  }
  CHECK_FALSE(ones({1}).broadcast_to({2}).is_writable());

  const Var total = parameter(constant[0]);
  const auto add = [&](const Var& x) { return total.assign(total + x), -x; };
  const Plan plan = compile(trace(add, {{"x", float64, {2}}}));
  Workspace workspace(plan);
  std::vector<Tensor> inputs = {ones({2}, float64)}, outputs = plan.make_outputs();
  CHECK(plan.run(workspace, inputs, constant).message() == "output 0 is read-only");
  CHECK(plan.run(workspace, inputs, outputs, constant).message() == "parameter 0 is updated, and is read-only");
  CHECK(plan.run(workspace, constant, outputs).ok());
  CHECK(total.to_vector() == Numbers{2, 4});
  CHECK(values == Numbers{1, 2});
}

TEST_CASE("the owner lasts as long as the last view, and is let go on failure") {
  float values[4] = {};
  int deleted = 0;
  const auto owned = [&] { return WrapOptions{.owner = std::shared_ptr<void>(values, [&](void*) { ++deleted; })}; };
  Tensor view = wrap(values, {4}, owned()).sliced(0, 1, 3).reshaped({2, 1});
  CHECK(deleted == 0);
  view = {};
  CHECK(deleted == 1);
  CHECK_REFUSES(wrap(values, {-4}, owned()), "negative");
  CHECK(deleted == 2);
}

TEST_CASE("overlap is found by address") {
  double values[] = {1, 2, 3, 4};
  wrap(values, {4}).copy_from(wrap(values + 3, {4}, {{-1}}));
  CHECK(Numbers(values, values + 4) == Numbers{4, 3, 2, 1});

  const Plan plan = compile(trace([](const Var& x) { return 2 * x; }, {{"x", float64, {2}}}));
  Workspace workspace(plan);
  const auto run = [&](const Tensor& input, Tensor& output) {
    return plan.run(workspace, {&input, 1}, {&output, 1}).message();
  };
  Tensor back = wrap(values + 2, {2}), own = zeros({2}, float64);
  CHECK(run(wrap(values + 1, {2}), back) == "output 0 overlaps another argument");
  CHECK(run(wrap(own.data<double>()), own) == "output 0 overlaps another argument");
  CHECK(run(wrap(values, {2}), back) == "ok");
  CHECK(Numbers(values, values + 4) == Numbers{4, 3, 8, 6});

  // An argument that wraps a parameter is read as it was before the update.
  const Var w = parameter(numbers({1, 2}));
  const Function step = [&](const Var& x) { return w.assign(w + 1), x; };
  for (const Function& f : {compile(step), Function(trace(step, {{"x", float64, {2}}}))}) {
    const Tensor current = w.value(), before = current.clone();
    CHECK(near(f(wrap(current.data<double>())), before));
  }
}

TEST_CASE("what outlives a call has a copy of the caller's memory, or nothing") {
  const auto values = std::make_shared<std::vector<double>>(2000, 1.0);
  const auto lent = [&] { return wrap(std::span(*values), {2000}, {.owner = values}); };
  const Var w = parameter(lent(), "w");
  const Graph graph = trace([&](const Var& x) { return sum(x * w * lent()); }, {{"x", float64, {"batch"}}});
  const Function compiled = compile([](const Var& x) { return x * x; });
  const Var product = compiled(lent());
  {
    Tape tape;
    tape.backward(w + 1, lent());
  }
  const Var gain = parameter(number(1), "gain");
  Trainer trainer(trace([&](const Var& x) { return mean(x * gain); }, {{"x", float64, {"batch"}}}), {.epochs = 1});
  trainer.train({{"x", lent()}});

  CHECK(values.use_count() == 1);
  CHECK(*values == Numbers(2000, 1.0));
  std::fill(values->begin(), values->end(), 0);
  for (const Var& total : {sum(w), sum(w.grad()), sum(product), graph(ones({2000}, float64))})
    CHECK(total.item() == 2000);
}

TEST_CASE("no write to a wrapped tensor changes a gradient") {
  double values[] = {1, 2};
  Tensor x = wrap(std::span(values));
  Tape tape;
  const Var watched = tape.watch(x), y = sum(square(watched));
  values[0] = 5;
  x.edit<double>()[1] = 7;
  CHECK(tape.gradient(y, watched).to_vector() == Numbers{2, 4});
}

TEST_CASE("a compiled function holds the owner of memory that it wraps, and follows that memory") {
  const auto values = std::make_shared<std::vector<double>>(3, 1.0);
  {
    const Function total = compile([&] { return sum(wrap(std::span(*values), {3}, {.owner = values})); });
    CHECK(total().item() == 3);
    (*values)[1] = 5;
    CHECK(total().item() == 7);
    CHECK(last_compiled_call().ran_as_plan);
  }
  CHECK(values.use_count() == 1);
}

}  // namespace
}  // namespace spool::testing
