// Plans that are compiled and never run. real_nvrtc.py runs each case, and gives the sources that the simulator leaves
// to NVIDIA's compiler.
#include <fstream>
#include <nlohmann/json.hpp>
#include <spool/io.hpp>

#include "fusion_plans.hpp"
#include "workloads.hpp"

namespace spool::test {

TEST_SUITE("generated sources" * doctest::skip()) {
  TEST_CASE("operators") {
    for (const DType dtype : {float32, float64, int32, int64, boolean}) {
      const Graph graph = trace(every_pointwise_operator, {{"a", dtype, {9}}, {"b", dtype, {9}}});
      CHECK(compile(graph.to(gpu())).device() == gpu());
    }
  }

  TEST_CASE("layouts") {
    const auto folds = [](const Vars& x) {
      const Var y = x[0] / x[1] + std::numeric_limits<int>::min();
      return Vars{y, y < 0, sum(y), prod(y, 0), reduce_max(y, 1), reduce_min(y, 2), sum(y, {0, 1}), sum(y, {1, 2})};
    };
    for (const DType dtype : {float32, float64, int32, int64}) {
      // The last needs 64-bit indices.
      for (const Shape& shape : {Shape{3, 5, 7}, Shape{9, 300, 512}, Shape{9, 300, 511}, Shape{3, 50'000, 50'000}}) {
        const Graph graph = trace(folds, {{"a", dtype, {shape.begin(), shape.end()}}, {"b", dtype, {shape.back()}}});
        CHECK(compile(graph.to(gpu())).device() == gpu());
      }
    }
  }

  TEST_CASE("workloads") {
    for (const bench::Workload& workload : bench::workloads(float32, false))
      CHECK(compile(bench::gradient_graph(workload).to(gpu())).device() == gpu());
  }

  TEST_CASE("other workloads") {
    for (const bool odd_sizes : {false, true}) {
      for (const bench::Workload& workload : bench::workloads(odd_sizes ? float32 : float64, odd_sizes))
        CHECK(compile(bench::gradient_graph(workload).to(gpu())).device() == gpu());
    }
  }

  // SPOOL_GRAPHS names a file of cases as tests/codegen/cases.cpp describes them.
  TEST_CASE("graphs") {
    const char *path = std::getenv("SPOOL_GRAPHS"), *folder = std::getenv("SPOOL_SIMULATOR_SOURCES");
    REQUIRE((path && folder));
    const auto as_file = [&](const char* name, const nlohmann::json& value) {
      std::filesystem::path file = std::filesystem::path(folder) / name;
      std::ofstream(file) << value.dump();
      return file;
    };
    std::ifstream lines(path);
    for (std::string line; std::getline(lines, line);) {
      const nlohmann::json item = nlohmann::json::parse(line);
      INFO(item.at("name").get<std::string>());
      Graph graph = load(as_file("graph.json", item.at("graph")));
      std::vector<Tensor> inputs = load_inputs(graph, {{as_file("inputs.json", item.at("inputs"))}});
      for (Tensor& input : inputs) input = input.to(gpu());
      CHECK(compile_for(graph.to(gpu()), inputs).device() == gpu());
      for (const std::string order : {"grad", "grad2"}) {
        if (!item.contains(order)) break;
        const std::string of = order == "grad" ? item.at("of").get<std::string>() : graph.outputs()[1].name;
        graph = with_gradients(graph, of, item.at("wrt").get<std::vector<std::string>>());
        CHECK(compile_for(graph.to(gpu()), inputs).device() == gpu());
      }
    }
  }
}

}  // namespace spool::test
