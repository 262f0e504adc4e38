// Reference cases from outside the project, as exported C. SPOOL_CASES names the folder that has cases/*.jsonl, and
// onnx/*.onnx with a case beside each. A case holds a graph, its inputs, and either "error" or "outputs". With "grad"
// it also asks for the gradients of "of" for "wrt", and with "grad2" for those of the first of them.
#include <iostream>
#include <nlohmann/json.hpp>
#include <spool/io.hpp>

#include "batch.hpp"

namespace spool::testing {
namespace {

class CaseBatch : public CBatch {
 public:
  void add_case(const nlohmann::json& item, const std::function<Graph()>& read) {
    const std::string name = item.at("name");
    INFO(name);
    ++cases_;
    try {
      Graph graph = read();
      const std::vector<Tensor> values = load_inputs(graph, {{write("inputs.json", item.at("inputs").dump())}});
      const Vars inputs(values.begin(), values.end());
      if (item.contains("error")) {
        run(add(graph, inputs), inputs, name, [](const Result& result) { CHECK(result.status != 0); });
        ++by_status_;
        return;
      }
      compare_graph(name, graph, inputs, item.contains("relative"));
      for (const char* order : {"grad", "grad2"}) {
        if (!item.contains(order)) break;
        const std::string of =
            order == std::string("grad") ? item.at("of").get<std::string>() : graph.outputs()[1].name;
        graph = with_gradients(graph, of, item.at("wrt").get<std::vector<std::string>>());
        compare_graph(name + ", " + order, graph, inputs, item.contains("relative"));
      }
    } catch (const Error& error) {
      ++invalid_;
      CHECK_MESSAGE(item.contains("error"), error.what());
    }
  }

  void report() const {
    CHECK(graphs_ > 0);
    std::cout << fmt::format(
        "{} cases as C: {} graphs compared with the engine, {} with bad data that gives a status, {} refused\n", cases_,
        graphs_, by_status_, invalid_);
  }

 private:
  // An error counts against the largest element of its result, unless the case is about relative errors.
  void compare_graph(const std::string& label, const Graph& graph, const Vars& inputs, bool relative) {
    ++graphs_;
    run(add(graph, inputs), inputs, label, [expected = graph(inputs), relative](const Result& result) {
      REQUIRE(result.status == 0);
      for (std::size_t j = 0; j < expected.size(); ++j) {
        double floor = relative ? 1e-31 : 1;
        for (const double x : expected[j].to_vector()) {
          if (!relative && std::isfinite(x)) floor = std::max(floor, std::abs(x));
        }
        const double tolerance = expected[j].dtype() == float32 ? 5e-5 : 1e-9;
        CHECK_MESSAGE(matches(result.outputs[j], expected[j].value(), tolerance, floor), "output ", j);
      }
    });
  }

  int cases_ = 0, graphs_ = 0, by_status_ = 0, invalid_ = 0;
};

}  // namespace

TEST_CASE_FIXTURE(CaseBatch, "exported C matches the engine" * doctest::test_suite("cases") * doctest::skip()) {
  const fs::path folder = from_environment("SPOOL_CASES", ".");
  for (const auto& file : fs::directory_iterator(folder / "cases")) {
    std::ifstream lines(file.path());
    for (std::string line; std::getline(lines, line);) {
      const nlohmann::json item = nlohmann::json::parse(line);
      add_case(item, [&] { return load(write("graph.json", item.at("graph").dump())); });
    }
  }
  for (const auto& file : fs::directory_iterator(folder / "onnx")) {
    if (file.path().extension() != ".onnx") continue;
    add_case(nlohmann::json::parse(contents(fs::path(file.path()).replace_extension(".json"))),
             [&] { return load_onnx(file.path()); });
  }
  finish();
  report();
}

}  // namespace spool::testing
