// Losses on labels, gradient accumulation, and the memory of a large model.
#include "regression.hpp"

namespace spool::testing::regression {

TEST_CASE("cross-entropy leaves out padding, and takes class weights, smoothing and an axis") {
  const Var scores = noise(1, {2, 2, 3}), labels = tensor<std::int64_t>({2, -100, 0, 1}, {2, 2});
  const Var weights = numbers({1, 2, 4}), logs = reshape(log_softmax(scores), {4, 3});
  // The share of each row's loss that each class has.
  const Var own = tensor<double>({0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0}, {4, 3}), counted = sum(own, 1, true);
  const Var smooth = 0.7 * own + 0.1 * counted;
  CHECK(near(cross_entropy(swap_axes(scores, 1, 2), labels), -sum(own * logs) / 3));
  CHECK(near(cross_entropy(scores, labels, {.axis = -1, .weights = weights}), -sum(own * weights * logs) / 7));
  CHECK(near(cross_entropy(scores, labels, {.axis = 2, .smoothing = 0.3}), -sum(smooth * logs) / 3));
  CHECK(near(cross_entropy(scores, labels, {.axis = -1, .weights = weights, .smoothing = 0.3}),
             -sum(smooth * weights * logs) / 7));
  CHECK(near(cross_entropy(scores, labels, {.axis = -1, .smoothing = 0.3, .reduction = Reduction::none}),
             reshape(-sum(smooth * logs, 1), {2, 2})));
  CHECK_REFUSES(cross_entropy(scores, labels, {.axis = -1, .ignored = {}}), "-100");
  CHECK_REFUSES(cross_entropy(scores, labels, {.axis = 3}), "class axis");
  CHECK_REFUSES(cross_entropy(scores, labels, {.axis = -1, .smoothing = 2}), "smoothing");
  CHECK(near(next_tokens(tensor<std::int64_t>({1, 2, 3}, {1, 3})), tensor<std::int64_t>({2, 3, -100}, {1, 3})));
}

TEST_CASE_FIXTURE(Scratch, "a checkpoint from before cross-entropy left out padding still resumes") {
  const auto model = [](bool pads) {
    return linear([=](const Var& y, const Var& target) {
      const Var scores = stack({y, -y}, 1), labels = cast(target > 1, int64);
      return pads ? cross_entropy(scores, labels) : cross_entropy(scores, labels, {.ignored = {}});
    });
  };
  const TrainOptions options{.rate = 0.05, .epochs = 2, .batch = 4, .checkpoint = *this / "run.json"};
  Trainer whole(model(true), options), rest(model(true), options);
  whole.train(plane());
  Trainer(model(false), options).train(plane(), {}, stop_after(2));
  rest.resume(options.checkpoint);
  rest.train(plane());
  for (const int epoch : {0, 1}) CHECK(near(number(rest.history()[epoch].loss), whole.history()[epoch].loss));
}

TEST_CASE("an embedding's padding row starts at zero and gets no gradient") {
  const Module model({.dtype = float64});
  const Embedding embed(model / "embed", 3, 1, {.padding = 1, .initializer = init::constant(2)});
  Tape tape;
  const Var rows = embed(tensor<std::int64_t>({0, 1, 0, 2}));
  CHECK(rows.to_vector() == Numbers{2, 0, 2, 2});
  CHECK(tape.gradient(sum(rows), model.trainable())[0].to_vector() == Numbers{2, 0, 1});
  CHECK_REFUSES(Embedding(model / "other", 3, 1, {.padding = 3}), "padding index");
}

TEST_CASE("accumulated batches take the step of all their rows, whatever the form of the loss") {
  const auto mask = [](const Var& target) { return cast(target > 1, float64); };
  const std::vector<Function> losses = {
      [](const Var& y, const Var& target) { return mean(square(y - target)); },
      [](const Var& y, const Var& target) { return sum(square(y - target)); },
      [&](const Var& y, const Var& target) {
        return sum(mask(target) * square(y - target)) / max(sum(mask(target)), 1) + 0.5 * mean(abs(y));
      },
      [](const Var& y, const Var& target) { return mean(exp(y) * square(y - target)) / mean(exp(y)); }};
  for (const Function& loss : losses) {
    const Graph whole = linear(loss), accumulated = linear(loss);
    Trainer one(whole, {.optimizer = OptimizerKind::sgd, .rate = 0.02, .epochs = 2, .batch = 8});
    Trainer many(accumulated,
                 {.optimizer = OptimizerKind::sgd, .rate = 0.02, .epochs = 2, .batch = 2, .accumulate = 4});
    one.train(plane());
    many.train(plane());
    CHECK(all_near(values_of(accumulated), values_of(whole)));
    CHECK(many.history().back().step == 4);
  }
  CHECK_REFUSES(Trainer(linear(), {.accumulate = 0}), "accumulate");
}

TEST_CASE_FIXTURE(Scratch, "each accumulated batch advances the graph's state, and such a run resumes") {
  const Var count = parameter(number(0), "count");
  const Graph counting = linear([&](const Var& y, const Var&) {
    count.assign(count + 1);
    return y;
  });
  TrainOptions options = with(kRegression, [](auto& own) { own.accumulate = 3; });
  Trainer(counting, options).train(plane());
  CHECK(count.item() == 16);

  const Graph unbroken = dropout_model(), resumed = dropout_model();
  Trainer(unbroken, options).train(plane());
  options.checkpoint = *this / "run.json";
  Trainer(dropout_model(), options).train(plane(), {}, stop_after(3));
  Trainer rest(resumed, options);
  rest.resume(options.checkpoint);
  rest.train(plane());
  CHECK(all_near(values_of(resumed), values_of(unbroken), 0));
  CHECK_REFUSES(Trainer(dropout_model(), kRegression).resume(options.checkpoint), "accumulate was 3, and is now 1");
}

TEST_CASE("the gradient of a tied embedding is accumulated where it is returned") {
  const Var table = parameter(noise(1, {2048, 128}), "table");
  const auto loss = [](const Var& tokens, const Var& in, const Var& out) {
    // The lookup comes before the head, as in a model. As arguments of one call, they would have no fixed order.
    const Var rows = gather(in, tokens);
    return sum(tanh(matmul(rows, transpose(out))));
  };
  const Graph tied = trace([&](const Var& tokens) { return loss(tokens, table, table); }, {{"tokens", int64, {3}}});
  const Tensor tokens = tensor<std::int64_t>({5, -1, 5});
  const Vars apart = grad(loss, {1, 2})({tokens, table.value().clone(), table.value().clone()});

  const Plan plan = compile(with_gradients(tied));
  Workspace workspace(plan);
  std::vector<Tensor> results = plan.make_outputs();
  for (int run = 0; run < 2; ++run) REQUIRE(plan.run(workspace, {&tokens, 1}, results).ok());
  CHECK(reduce_max(abs(results[1] - apart[0] - apart[1])).item() < 1e-10);
  CHECK(plan.workspace_bytes() < table.value().size() * sizeof(double));
}

TEST_CASE_FIXTURE(Scratch, "a model too large to copy resumes, and goes back to its last finite state") {
  const auto model = [] {
    const Var w = parameter(full({800'000}, 1.0, float64), "w");
    return trace([=](const Var& x) { return sqrt(w[7]) * x; }, {{"x", float64, {"batch"}}});
  };
  // Each step takes about 0.4 from the one weight that is used, whose root is NaN after three.
  const NamedTensors data = {{"x", ones({1}, float64)}};
  TrainOptions options{.rate = 0.4, .epochs = 2};
  const Graph good = model(), diverging = model(), resumed = model();
  Trainer(good, options).train(data);
  options.epochs = 9;
  options.checkpoint = *this / "run.json";
  CHECK_REFUSES(Trainer(diverging, options).train(data), "the state after step 2 is kept");
  CHECK(names().size() == 2);
  Trainer(resumed, options).resume(options.checkpoint);
  for (const Graph& graph : {diverging, resumed})
    CHECK(reduce_max(abs(graph.parameter("w") - good.parameter("w"))).item() == 0);
}

}  // namespace spool::testing::regression
