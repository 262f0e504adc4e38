// Every row of the table keeps its derivatives through ONNX.
#include <doctest/doctest.h>

#include <spool/onnx.hpp>

#include "table.hpp"

namespace spool::test {
namespace {

// The float inputs are the graph's, and the others are constants in it.
Graph graph_of_floats(const Row& row, const Vars& all, const Positions& floats) {
  std::vector<Port> ports;
  for (const Var& x : pick(all, floats))
    ports.push_back({"x" + std::to_string(ports.size()), x.dtype(), {x.shape().begin(), x.shape().end()}});
  return trace([&](const Vars& given) { return row.f(replaced(all, floats, given)); }, ports);
}

bool are_same_numbers(const Vars& got, const Vars& expected) {
  const auto agree = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 1e-5 * (1 + std::abs(b));
  };
  return std::equal(got.begin(), got.end(), expected.begin(), expected.end(), [&](const Var& a, const Var& b) {
    const std::vector<double> x = a.to_vector(), y = b.to_vector();
    return std::equal(x.begin(), x.end(), y.begin(), y.end(), agree);
  });
}

TEST_CASE("an operator comes back from ONNX with its first and second derivatives, at ties and corners too") {
  int checked = 0;
  for_each_row([&](const Row& row) {
    for (const DType dtype : {float32, float64}) {
      if (!takes(row, dtype)) continue;
      const Vars all = draw(row, dtype).vars;
      const Positions floats = floats_among(all);
      if (floats.empty() || floats_among(row.f(all)).empty()) continue;
      const Graph graph = graph_of_floats(row, all, floats);
      std::string model;
      try {
        model = to_onnx(graph);
      } catch (const Error& error) {
        CHECK(std::string_view(error.what()).find("it has no ONNX form") != std::string_view::npos);
        continue;
      }
      // Whole numbers give zeros and ties.
      Vars at;
      for (const Var& x : pick(all, floats)) at.push_back(round(x));
      Function original = graph, back = from_onnx(model);
      for (int order = 1; order <= 2; ++order) {
        original = gradient_function(original);
        back = gradient_function(back);
        INFO(order);
        Vars expected;
        try {
          expected = original(at);
        } catch (const Error&) {
          CHECK_THROWS_AS(back(at), Error);
          continue;
        }
        CHECK(are_same_numbers(back(at), expected));
      }
      ++checked;
    }
  });
  CHECK(checked > 200);
}

}  // namespace
}  // namespace spool::test
