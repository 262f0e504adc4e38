// Which axis a Trainer cuts into batches, and how it combines their losses.
#include "regression.hpp"

namespace spool::testing::regression {
namespace {

// One epoch at rate 0, in which the training and validation losses are both those of the data.
EpochRecord measured(const Graph& graph, const NamedTensors& data, TrainOptions options) {
  options.rate = 0;
  options.epochs = 1;
  Trainer trainer(graph, options);
  trainer.train(data, data);
  const EpochRecord record = trainer.history()[0];
  CHECK(near(number(record.validation_loss.value()), record.loss));
  return record;
}

// The steps of an epoch of a model whose targets are its own results. Cutting the wrong axis gives it a loss.
std::int64_t steps_of(const Function& f, const std::vector<Size>& sizes, const Shape& shape, TrainOptions options) {
  const Var w = parameter(number(1), "w"), x = noise(1, shape);
  options.standard_loss = StandardLoss::mean_squared_error;
  const Graph graph = trace([&](const Var& v) { return w * f(v); }, {{"x", float64, sizes}});
  const EpochRecord record = measured(graph, {{"x", x.value()}, {"target", f(x).value()}}, options);
  CHECK(record.loss < 1e-25);
  return record.step;
}

Var count_of_rows(const Var& x) { return cast(shape_of(x)[0], float64); }

}  // namespace

TEST_CASE("the trainer cuts batches along the axis of the examples, and never along the steps") {
  const Function running = [](const Var& x) { return cumsum(x, 0); };
  const Function looped = [](const Var& x) {
    const auto step = [](const Var& state, const Var& now) { return tanh(state + now); };
    return scan(step, {zeros_like(x[0])}, {x}).state[0];
  };
  const Function attending = [](const Var& x) { return softmax(x, 0); };
  const Function pooling = [](const Var& x) { return mean(x, 0); };
  for (const Function& f : {running, looped, attending, pooling}) {
    CHECK(steps_of(f, {6, "batch"}, {6, 8}, {.batch = 2}) == 4);
    CHECK(steps_of(f, {"t", "n"}, {6, 8}, {.batch = 2}) == 4);
    CHECK(steps_of(f, {6, "n"}, {6, 8}, {}) == 1);
  }
  CHECK(steps_of(running, {6, 2}, {6, 8}, {}) == 4);
  CHECK(steps_of(running, {"t", 2}, {6, 8}, {}) == 4);
  const Function along_second = [](const Var& x) { return cumsum(x, 1); };
  CHECK(steps_of(along_second, {2, "t"}, {6, 8}, {}) == 3);
  CHECK(steps_of(along_second, {"n", "t"}, {6, 8}, {.batch = 2}) == 3);

  const Function same = [](const Var& x) { return x; };
  CHECK(steps_of(same, {"a", "b"}, {6, 8}, {.batch = 2}) == 3);
  CHECK(steps_of(same, {"a", "b"}, {6, 8}, {.batch = 2, .batch_axis = "b"}) == 4);
  CHECK_REFUSES(steps_of(same, {"a", "b"}, {6, 8}, {.batch_axis = "c"}), "no size named \"c\"");

  // One sequence is one example.
  CHECK(steps_of(running, {"t"}, {40}, {}) == 1);
  CHECK_REFUSES(steps_of(running, {"t"}, {40}, {.batch = 8}), "in order, as one sequence");
}

TEST_CASE("inputs are batched together if the graph lines them up, whatever their sizes are called") {
  const Var w = parameter(number(1), "w"), x = noise(1, {6}), y = noise(2, {6}), centres = noise(3, {6});
  const auto loss = [&](const Var& a, const Var& b, const Var& c) {
    return mean(reduce_min(square(unsqueeze(w * a - b, {1}) - c), 1));
  };
  const Graph graph = trace(loss, {{"x", float64, {"n"}}, {"y", float64, {"m"}}, {"centres", float64, {"k"}}});
  const EpochRecord record =
      measured(graph, {{"x", x.value()}, {"y", y.value()}, {"centres", centres.value()}}, {.batch = 4});
  CHECK(record.step == 2);
  CHECK(near(loss(x, y, centres), record.loss));
}

TEST_CASE("the reported loss is that of all the rows, however the graph spells a sum or a mean") {
  const NamedTensors data = plane(11);
  const auto check = [&](const std::vector<Function>& losses, double divisor) {
    for (std::size_t i = 0; i < losses.size(); ++i) {
      INFO("loss ", i, " over ", divisor);
      const Graph graph = linear([&](const Var& y, const Var& t) { return losses[i](y - t, max(t, 0)); });
      CHECK(near(graph(data.at("x"), data.at("target")) / divisor, measured(graph, data, {.batch = 4}).loss));
    }
  };
  using X = const Var&;
  const Var scale = parameter(numbers({1, 2}), "scale");
  check({[](X r, X) { return 0.5 * sum(square(r)); }, [](X r, X) { return matmul(r, r) / 4; },
         [](X r, X) { return square(norm(r)); }, [](X r, X) { return mean(square(r)) * count_of_rows(r); },
         [&](X r, X) { return mean(sum(unsqueeze(r, {1}) * scale, 0)); },
         [&](X r, X) { return -sum(reshape(unsqueeze(r, {1}) * scale, {-1})); },
         [](X r, X) { return checkpoint([](X v) { return sum(abs(v)); })(r); },
         [](X r, X) { return scan([](X total, X v) { return total + v * v; }, {number(0)}, {r}).state[0]; }},
        11);
  check({[](X r, X) { return sum(square(r)) / count_of_rows(r); }, [](X r, X) { return sum(r / count_of_rows(r)); },
         [&](X r, X) { return mean(square(r)) + 0.1 * sum(square(scale)); },
         [&](X r, X) { return sum(mean(unsqueeze(r, {1}) * scale, 0)); },
         [](X r, X w) { return sum(w * square(r)) / sum(w); }, [](X r, X w) { return mean(w * r) / mean(w); },
         [](X r, X w) { return sum(w / sum(w) * r); }, [](X r, X w) { return matmul(w, r) / max(sum(w), 1e-9); },
         [&](X r, X w) {
           const Var tasks = stack({w, exp(w)}, 1);
           return mean(scale * (sum(tasks * unsqueeze(r, {1}), 0) / sum(tasks, 0)));
         },
         [&](X r, X w) {
           return 2 * (sum(w * r) / sum(w) - sum(r * exp(w)) / sum(exp(w))) + mean(abs(r)) + sum(square(scale));
         }},
        1);

  // A fixed batch has its count only as a constant.
  const NamedTensors even = plane(12);
  const double expected = mean(square(linear()(even.at("x"), even.at("target")))).item();
  CHECK(near(number(measured(linear([](X y, X) { return sum(square(y)) / 4; }, 4), even, {}).loss), expected));
  CHECK(near(number(measured(linear([](X y, X) { return sum(square(y)) * 0.5; }, 4), even, {}).loss), expected / 2));
}

TEST_CASE_FIXTURE(Scratch, "a weighted mean resumes within an epoch, and passes over a batch with no weight") {
  const auto model = [] {
    return linear([](const Var& y, const Var& t) { return sum(max(t, 0) * square(y - t)) / sum(max(t, 0)); });
  };
  NamedTensors held_out = plane(6);
  for (const int row : {4, 5}) held_out.at("target").edit<double>()[row] = -1;
  const TrainOptions options{.epochs = 1, .batch = 4, .checkpoint = *this / "run.json"};
  const Graph graph = model();
  Trainer whole(graph, options), rest(model(), options);
  whole.train(plane(12), held_out);
  CHECK(near(graph(held_out.at("x"), held_out.at("target")), whole.history()[0].validation_loss.value()));
  Trainer(model(), options).train(plane(12), held_out, stop_after(2));
  rest.resume(options.checkpoint);
  rest.train(plane(12), held_out);
  CHECK(rest.history()[0].loss == whole.history()[0].loss);
}

TEST_CASE_FIXTURE(Scratch, "a checkpoint that took a scaled sum for a mean resumes with the right loss") {
  const auto model = [] { return linear([](const Var& y, const Var&) { return 0.5 * sum(square(y)); }); };
  const TrainOptions options{.rate = 0, .epochs = 1, .batch = 4, .checkpoint = *this / "run.json"};
  // With these rows each loss is 1/8, so a batch has 1/2, which a mean would have counted four times.
  const NamedTensors data{{"x", expand(numbers({1, 0}), {8, 2}).value()}};
  Trainer(model(), options).train(data, {}, stop_after(1));
  const std::string as_mean = replaced(contents(options.checkpoint), R"("summed": "true")", R"("summed": "false")");
  Trainer rest(model(), options);
  rest.resume(write("mean.json", replaced(as_mean, R"("loss_sum": 0.5)", R"("loss_sum": 2.0)")));
  rest.train(data);
  CHECK(rest.history()[0].loss == 0.125);
}

}  // namespace spool::testing::regression
