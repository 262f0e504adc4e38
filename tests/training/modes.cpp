// Training and evaluation mode in one graph, and random keys under vmap.
#include "layered.hpp"

namespace spool::testing::regression {
namespace {

Vars layered_inputs(std::int64_t rows = 6) {
  const NamedTensors data = Layered::data(rows);
  return {data.at("x"), data.at("kind")};
}

// The running statistics are moved off their first values.
Graph warmed_up(const Layered& layered) {
  Graph graph = layered.traced();
  graph(layered_inputs(9));
  return graph;
}

Var doubled_in_training(const Var& x) {
  return if_training([](const Var& v) { return 2 * v * v; }, [](const Var& v) { return 3 * v; }, {x})[0];
}

// Whether no two rows of the last axis are equal.
bool all_rows_differ(const Var& values) {
  const Var rows = flatten(values, -1);
  const Var distances = sum(abs(unsqueeze(rows, {0}) - unsqueeze(rows, {1})), 2);
  return sum(cast(distances == 0, int64)).item() == static_cast<double>(rows.size(0));
}

}  // namespace

TEST_CASE("a graph traced in training knows its evaluation mode, also when saved, called or differentiated") {
  const Layered layered;
  const Graph graph = warmed_up(layered);
  layered.model.eval();
  const Graph expected = layered.traced();
  CHECK(has_modes(graph));
  CHECK_FALSE(has_modes(expected));

  const Vars x = layered_inputs(), before = values_of(graph);
  const Graph calling = trace([&](const Vars& inputs) { return graph(inputs); }, graph.inputs(), {"y"});
  for (const Graph& each : {graph, from_json(to_json(graph)), calling}) {
    const Graph evaluation = evaluation_graph(each);
    CHECK(all_near(evaluation(x), expected(x), 0));
    CHECK(evaluation.node_count() == expected.node_count());
    CHECK(evaluation.outputs()[0].name == "y");
    CHECK(to_json(evaluation).find("updates") == std::string::npos);
    CHECK_FALSE(evaluation.parameters().contains("drop.key"));
    const std::vector<std::string> wrt{"x", "norm.weight", "embed.weight"};
    CHECK(all_near(evaluation_graph(from_json(to_json(with_gradients(each, "y", wrt))))(x),
                   with_gradients(expected, "y", wrt)(x)));
  }
  CHECK(all_near(values_of(graph), before, 0));
  CHECK(all_near(from_onnx(to_onnx(evaluation_graph(graph)))(x), expected(x), 1e-9));
  CHECK_FALSE(all_near(graph(x), expected(x)));

  layered.model.train();
  const Graph normalizing = trace(layered.norm, {graph.inputs()[0]});
  CHECK(near(from_onnx(to_onnx(normalizing))({x[0]})[0], normalizing(x[0]), 1e-6));
}

TEST_CASE("modes nest in loops, branches, checkpoints and vmap") {
  const auto f = [](const Var& x) {
    const auto step = [](const Var& total, const Var& element) {
      return total + cond(element > 0, checkpoint(doubled_in_training), [](const Var& v) { return v; }, {element})[0];
    };
    return scan(step, {number(0)}, {x}).state[0] + sum(vmap(doubled_in_training)(x));
  };
  const Graph graph = from_json(to_json(with_gradients(trace(f, {{"x", float64, {"n"}}}), "", {"x"})));
  const Vars x{numbers({1, -2, 3})};
  CHECK(all_near(graph(x), {number(18 + 28), numbers({8, -7, 24})}));
  CHECK(all_near(evaluation_graph(graph)(x), {number(10 + 6), numbers({6, 4, 6})}));

  const auto uneven = [](const Var& v) { return if_training([&] { return v; }, [&] { return sum(v); }); };
  CHECK_REFUSES(trace(uneven, {{"x", float64, {2}}}), "float64[2] in training", "float64[] in evaluation");
}

TEST_CASE("the evaluation mode adds nothing to the plan of a training step") {
  const Layered layered;
  const Var key = layered.model.parameter("drop.key");
  const auto by_hand = [&](const Var& x, const Var& kind) {
    const Module& m = layered.model;
    const Var y = batch_norm_training(x + layered.embed(kind), m["norm.weight"], m["norm.bias"], m["norm.running_mean"],
                                      m["norm.running_var"])
                      .output;
    return squeeze(layered.head(dropout(y, split_key(key)[1], 0.25)), {1});
  };
  const std::vector<std::string> wrt{"embed.weight", "norm.weight", "norm.bias", "head.weight"};
  const Graph with_modes = with_gradients(layered.traced(), "y", wrt);
  const Graph plain = with_gradients(trace(by_hand, with_modes.inputs(), {"y"}), "y", wrt);
  const Vars x = layered_inputs();
  CHECK(all_near(with_modes(x), plain(x)));
  const std::vector<Tensor> examples{x[0].value(), x[1].value()};
  const Plan plan = compile_for(with_modes, examples), expected = compile_for(plain, examples);
  CHECK(plan.profile(examples, 1).size() == expected.profile(examples, 1).size());
  CHECK(plan.workspace_bytes() == expected.workspace_bytes());
}

TEST_CASE("validation runs in evaluation mode") {
  const Layered layered;
  Trainer trainer(layered.traced(), kRegression);
  const NamedTensors held_out = Layered::data(6);
  trainer.train(Layered::data(), held_out);
  layered.model.eval();
  CHECK(near(mean_squared_error(layered(held_out.at("x"), held_out.at("kind")), held_out.at("target")),
             trainer.history().back().validation_loss.value()));
}

TEST_CASE("a file without modes has its dropout and batch norm switched off, and its checkpoint resumes") {
  const fs::path checkpoint = kFixtures / "layered_checkpoint.json";
  const Layered unbroken, resumed;
  Trainer whole(unbroken.traced(), kRegression), rest(resumed.traced(), kRegression);
  rest.resume(checkpoint);

  const Graph old = load(checkpoint);
  CHECK_FALSE(has_modes(old));
  resumed.model.eval();
  const Vars x = layered_inputs();
  CHECK(all_near(evaluation_graph(old)(x), {resumed(x[0], x[1])}, 0));
  CHECK(to_json(evaluation_graph(old)).find("updates") == std::string::npos);

  whole.train(Layered::data(), Layered::data(6));
  rest.train(Layered::data(), Layered::data(6));
  for (const auto& entry : unbroken.model.parameters())
    CHECK(near(resumed.model.parameter(entry.first), entry.second, 1e-9));

  Layered other;
  other.drop = Dropout(other.model / "drop" / "other", 0.5);
  CHECK_REFUSES(Trainer(other.traced(), kRegression).resume(checkpoint), "another graph");
}

TEST_CASE("dropout outside of if_training becomes its expectation, and other noise is refused") {
  // This one keeps three quarters, and does not scale them up.
  const Graph unscaled = dropout_model();
  const Var x = plane().at("x"), key = parameter(scalar<std::int64_t>(1), "key");
  CHECK(near(evaluation_graph(unscaled)(x), matmul(0.75 * x, unscaled.parameter("w"))));

  const auto looped = [&](const Var& rows) {
    const auto step = [](const Var& row, const Var& own) { return dropout(row, own, 0.5); };
    return scan(step, {}, {rows, split_key(key, 13)}).stacked[0];
  };
  CHECK(near(evaluation_graph(trace(looped, {{"x", float64, {13, 2}}}))(x), x, 0));

  const Graph noisy = linear([&](const Var& y, const Var&) {
    key.assign(key + 1);
    return y + random_normal(key, shape_of(y), float64);
  });
  CHECK_REFUSES(Trainer(noisy, kRegression).train(plane(), plane()), "random numbers", "if_training",
                "validation graph");
  CHECK(Trainer(noisy, kRegression).train(plane()));
  CHECK(Trainer(noisy, with(kRegression, [&](auto& own) { own.validation_graph = noisy; })).train(plane(), plane()));

  const Var running = parameter(number(0), "running");
  const Graph centred = linear([&](const Var& y, const Var&) {
    const Var centre = mean(y);
    running.assign(0.9 * running + 0.1 * centre);
    return y - centre;
  });
  CHECK_REFUSES(evaluation_graph(centred), "statistics of the batch", "if_training");
}

TEST_CASE("the trainer moves nothing that is frozen, and frozen statistics are the ones in use") {
  for (const bool by_option : {false, true}) {
    const Layered layered, expected;
    const Graph graph = layered.traced();
    TrainOptions options = kRegression;
    if (by_option) options.freeze = {"norm.*"};
    if (!by_option) (layered.model / "norm").freeze();
    Trainer(graph, options).train(Layered::data());
    (expected.model / "norm").freeze();
    Trainer(expected.traced(), kRegression).train(Layered::data());
    for (const auto& entry : expected.model.parameters()) CHECK(near(graph.parameter(entry.first), entry.second));
    CHECK(near(graph.parameter("norm.running_var"), numbers({1, 1}), 0));
  }
}

TEST_CASE("each example of a vmap has its own dropout mask") {
  const Module model({.dtype = float64});
  const Dropout drop(model / "drop", 0.5);
  const Var x = ones({3, 2, 64}, float64), key = model.parameter("drop.key");
  const Function slope = grad([&](const Var& v) { return sum(drop(v)); });
  const Graph traced = trace(drop, {{"x", float64, {64}}});
  const auto shared = [&](const Var& v) { return v * drop(ones({64}, float64)); };
  for (const Function& f : {Function(drop), slope, Function(traced), Function(shared)}) {
    const Var start = key.value().clone(), eager = vmap(vmap(f))(x);
    CHECK(all_rows_differ(eager));
    key.assign(start);
    const Function compiled = compile(vmap(vmap(f)));
    CHECK(near(compiled(x), eager));
    CHECK(all_rows_differ(concat({eager, compiled(x)})));
  }

  // The columns of a Jacobian belong to one call, with one mask.
  const Var columns = jacobian([&](const Var& v) { return drop(sum(v) * ones({64}, float64)); })(numbers({1, 2}));
  CHECK(near(transpose(columns)[0], transpose(columns)[1]));
}

TEST_CASE("a negative index of an embedding is an error, also in a saved and compiled graph") {
  const Module model;
  const Embedding embed(model, 5, 2);
  const Graph graph = from_json(to_json(trace(embed, {{"i", int64, {"batch"}}})));
  const Var indices = tensor<std::int64_t>({4, -1});
  for (const Function& f : {Function(embed), compile(Function(graph)), vmap(embed)})
    CHECK_REFUSES(f(indices), "index -1 is out of range");
  CHECK_REFUSES(from_onnx(to_onnx(graph))(indices), "out of range");
  CHECK(near(graph(tensor<std::int64_t>({4}))[0], model["weight"][4], 0));
}

}  // namespace spool::testing::regression
