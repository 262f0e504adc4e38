// Writes files that must not depend on the compiler or the system, and resumes another's checkpoints.
//
//   test_portable write FOLDER [ONNX_CASES]
//   test_portable resume FOLDER
#include <fstream>
#include <iostream>
#include <spool/spool.hpp>

using namespace spool;
namespace fs = std::filesystem;

namespace {

// Sines and logarithms round differently from one C library to another, and these numbers do not.
Tensor pattern(const Shape& shape, DType dtype = float32) {
  const Tensor like = zeros(shape);
  std::vector<double> values(like.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<double>((i * 37 + values.size()) % 61) / 128 - 0.2;
  return tensor(values, shape).cast(dtype);
}

// Every layer, each feeding the next.
Graph network() {
  const Module model;
  const Conv convolve(model / "conv", 4, 4, {3}, {.pads = {1}});
  const BatchNorm normalize(model / "batch_norm", 4);
  const LayerNorm standardize(model / "layer_norm", 20);
  const MultiHeadAttention attend(model / "attention", 20, 2, {.causal = true, .dropout = 0.1});
  const Lstm remember(model / "lstm", 20, 16);
  const Gru gate(model / "gru", 16, 8);
  const Linear head(model / "head", 8, 1);
  for (const Var& weight : model.trainable()) weight.assign(pattern(weight.shape()));
  const auto loss = [&](const Var& x, const Var& target) {
    const Var hidden = attend(standardize(normalize(convolve(x))));
    return huber_loss(head(gate(remember(hidden).outputs).outputs), target);
  };
  return trace(loss, {{"x", float32, {"batch", 4, 20}}, {"target", float32, {"batch", 4, 1}}});
}

// C++ leaves open the order in which this applies its operators, and so that of the loop's captures.
Graph recurrence() {
  const Var w = parameter(pattern({20, 1}), "w"), u = parameter(pattern({1, 1}), "u");
  const auto loss = [&](const Var& x, const Var& target) {
    const auto step = [&](const Var& state, const Var& row) { return tanh(matmul(row, w) + matmul(state, u)); };
    return mean(square(scan(step, {target[{all, 0}]}, {swap_axes(x, 0, 1)}).state[0]));
  };
  return trace(loss, {{"x", float32, {"batch", 4, 20}}, {"target", float32, {"batch", 4, 1}}});
}

std::map<std::string, Function> functions_of_a_matrix() {
  return {
      {"eigh", [](const Var& a) { return eigh(a).values; }},
      {"expm", [](const Var& a) { return expm(a); }},
      {"lstsq", [](const Var& a) { return lstsq(a, a); }},
      {"odeint",
       [](const Var& a) {
         return odeint([](const Var&, const Var& y) { return -y; }, a, tensor<double>({0, 1}));
       }},
      {"qr", [](const Var& a) { return qr(a).r; }},
      {"rotation", [](const Var& a) { return so3::to_matrix(so3::exp(a)); }},
      {"square_root", [](const Var& a) { return symmetric_sqrt(a); }},
      {"svd", [](const Var& a) { return svd(a).s; }},
      {"variance", [](const Var& a) { return variance(a, 0); }},
  };
}

void save_with_gradients(const Graph& graph, const fs::path& stem) {
  save(graph, stem.string() + ".json");
  std::vector<std::string> wrt;
  for (const Port& input : graph.inputs()) {
    if (is_float(input.dtype)) wrt.push_back(input.name);
  }
  for (const auto& [name, value] : graph.parameters()) {
    if (is_float(value.dtype())) wrt.push_back(name);
  }
  save(with_gradients(graph, graph.outputs()[0].name, wrt), stem.string() + ".gradients.json");
}

const std::map<std::string, Graph (*)()> kTrained = {
    {"network", network}, {"recurrence", recurrence}, {"imported", [] {
                                                         return from_onnx(to_onnx(evaluation_graph(network())));
                                                       }}};

double train(const Graph& graph, std::int64_t epochs, const fs::path& from, const fs::path& to) {
  Trainer trainer(graph, {.epochs = epochs, .batch = 4, .checkpoint = to});
  if (!from.empty()) trainer.resume(from);
  trainer.train({{"x", pattern({12, 4, 20})}, {"target", pattern({12, 4, 1})}});
  return trainer.history().back().loss;
}

void write(const fs::path& folder, const fs::path& models) {
  const fs::path same = folder / "same";
  fs::create_directories(same);
  save_with_gradients(network(), same / "network");
  for (const auto& [name, f] : functions_of_a_matrix())
    save_with_gradients(trace(f, {{"a", float64, {3, 3}}}), same / name);
  for (const auto& entry : models.empty() ? fs::directory_iterator() : fs::directory_iterator(models)) {
    try {
      save_with_gradients(load_onnx(entry.path() / "model.onnx"), same / entry.path().filename());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the others must then lack the same files
    }
  }
  for (const auto& [name, make] : kTrained) {
    train(make(), 2, {}, folder / (name + ".checkpoint.json"));
    std::ofstream(folder / (name + ".loss")) << fmt::format("{}", train(make(), 4, {}, {}));
  }
}

bool resume(const fs::path& folder) {
  for (const auto& [name, make] : kTrained) {
    double expected = 0;
    std::ifstream(folder / (name + ".loss")) >> expected;
    const double loss = train(make(), 4, folder / (name + ".checkpoint.json"), {});
    if (std::abs(loss - expected) < 1e-4 * expected) continue;
    std::cerr << name << " ends at " << loss << ", and not at " << expected << '\n';
    return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span<char* const> words(argv, argc);
  if (argc == 3 && std::string_view(words[1]) == "resume") return resume(words[2]) ? 0 : 1;
  if (argc < 3 || std::string_view(words[1]) != "write") throw Error("usage: test_portable write|resume FOLDER");
  write(words[2], argc > 3 ? words[3] : "");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
