#include "workout.hpp"

namespace spool::testing {
namespace {

std::string differentiate() {
  const Var x = noise(1, {3, 3}) + matrix<double>({{3, 0, 0}, {0, 3, 0}, {0, 0, 3}});
  const Function f = [](const Var& a) {
    return sum(softmax(inverse(a)) * lgamma(abs(a))) + det(a) + sum(eigh(matmul(a, transpose(a))).values);
  };
  const Var images = random_normal(2, {8, 3, 32, 32}), filters = random_normal(3, {16, 3, 3, 3});
  const Function network = [&](const Var& w) { return mean(max_pool(relu(conv(images, w)), {2, 2})); };
  const Var path = odeint([](const Var&, const Var& y) { return -sin(y); }, numbers({1, 2}), numbers({0, 0.5, 1}));
  return fmt::format("{} {} {} {} {}", grad(f)(x), hessian(f)(x), vmap(f)(stack({x, 2 * x})),
                     compile(grad(network))(filters), path);
}

std::string use_scalars() {
  Tape tape;
  const Real x = tape.watch(Real(0.25));
  Real y = x;
  for (int step = 0; step < 3000; ++step) y = sin(y) + x * 1e-3;
  std::vector<double> point = {0, 0};
  least_squares(
      [](const std::vector<Real>& p) {
        return std::vector<Real>{p[0] - 1.5, exp(p[1]) - 2, p[0] - 1};
      },
      point);
  return fmt::format("{} {}", tape.gradient(y, x).value(), tensor(point));
}

std::string train_and_store(const Scratch& folder) {
  const Var w = parameter(noise(4, {40, 30}), "w");
  const Graph model =
      trace([&](const Var& x) { return mean(square(tanh(matmul(x, w)) - 0.25)); }, {{"x", float64, {"batch", 40}}});
  const Tensor rows = noise(5, {64, 40}).value();
  Trainer(model, {.epochs = 2, .checkpoint = folder / "checkpoint.json"}).train({{"x", rows}});
  save(model, folder / "model.json");
  save_tensors({{"rows", rows}}, folder / "rows.npz", {.compress = true});

  const Plan plan = compile(from_onnx(to_onnx(load(folder / "model.json"))), {{"batch", 64}});
  Workspace workspace(plan);
  std::vector<Tensor> loss = plan.make_outputs();
  const Status status = plan.run(workspace, {&load_tensors(folder / "rows.npz").at("rows"), 1}, loss);
  return fmt::format("{} {} {} {} {}", status.message(), loss[0], summary(model), to_dot(model),
                     contents(folder / "model.json"));
}

std::string read_text(const Scratch& folder) {
  const Graph graph = from_json(example_with("\"inputs\"", R"("metadata": {"rate": 1234.5e-1}, "inputs")"));
  const Table points = Table::load(folder.write("points.csv", "a,b\n1234.5,2\n0.25,3\n"));
  const Table commas = Table::load(folder.write("commas.csv", "a;b\n1234,5;2\n0,25;3\n"));
  return fmt::format("{} {} {}", to_json(graph), points.column("a"), commas.column("a"));
}

std::string make_mistakes(const Scratch& folder) {
  const std::function<void()> mistakes[] = {
      [] { matmul(ones({2000, 3}), ones({2, 3})); },
      [] { tensor<std::int64_t>({1}) / Var(tensor<std::int64_t>({0})); },
      [] { einsum("\xE9->\xE9", {ones({2})}); },
      [] { from_json("{\"format\": 1.5"); },
      [] { from_json(example_with("Cube", "CUBE")); },
      [] { from_onnx("\x08\x07\xFF"); },
      [] { FiniteCheck(), log(numbers({-1.5})); },
      [&] { Table::load(folder / "points.csv").column("c"); },
  };
  std::string messages;
  for (const auto& mistake : mistakes) {
    try {
      mistake();
      messages += "not refused\n";
    } catch (const Error& error) {
      messages.append(error.what()) += '\n';
    }
  }
  return messages;
}

}  // namespace

std::string workout(const Scratch& folder) {
  std::string results = differentiate();
  results += use_scalars();
  results += train_and_store(folder);
  results += read_text(folder);
  return results + make_mistakes(folder);
}

}  // namespace spool::testing
