// spool's side of minilm.py, which says when to run so that the engines can take turns.
//
//   bench_encoder forward|train MODEL.onnx INPUTS.npz RESULT.npy THREADS
//
// Each line of standard input is a number of calls. It answers with their times in seconds, once it has saved the
// last result.
#include <chrono>
#include <iostream>
#include <spool/spool.hpp>

using namespace spool;

namespace {

void serve(const Function& f, const Vars& arguments, const std::string& result_path) {
  for (int calls = 0; std::cin >> calls && calls > 0;) {
    Vars results;
    for (int call = 0; call < calls; ++call) {
      const auto start = std::chrono::steady_clock::now();
      results = f(arguments);
      std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << ' ';
    }
    save_npy(results[0].value(), result_path);
    std::cout << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  if (argc != 6 || (words[1] != "forward" && words[1] != "train")) {
    std::cerr << "usage: bench_encoder forward|train MODEL.onnx INPUTS.npz RESULT.npy THREADS\n";
    return 2;
  }
  set_threads(std::stoi(words[5]));
  const Graph model = load_onnx(words[2]);
  const NamedTensors data = load_tensors(words[3]);
  Vars inputs;
  for (const Port& port : model.inputs()) inputs.emplace_back(data.at(port.name));
  if (words[1] == "forward") {
    serve(compile([&](const Vars& given) { return model(given); }), inputs, words[4]);
    return 0;
  }
  AdamW optimizer(model.parameters(), {.rate = data.at("rate").item()});
  const auto step = [&](const Vars& given) {
    Tape tape;
    Var loss = mean_squared_error(model(Vars(given.begin(), given.end() - 1))[0], given.back());
    tape.backward(loss);
    optimizer.step();
    return loss;
  };
  inputs.emplace_back(data.at("target"));
  serve(compile(step), inputs, words[4]);
} catch (const std::exception& error) {
  std::cerr << "bench_encoder: " << error.what() << '\n';
  return 1;
}
