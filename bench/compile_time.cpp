// How compile time grows with a graph. Prints a line of JSON for each kind of value and number of nodes.
#include <cstdio>
#include <spool/plan.hpp>

#include "harness.hpp"

using namespace spool;
using namespace spool::bench;

namespace {

void measure(const char* kind, const std::vector<Size>& shape, int nodes) {
  const Graph graph = trace(chain(float32, nodes / 4).loss, {{"x", float32, shape}});
  const double microseconds = median_microseconds([&] { compile(graph); });
  std::printf(R"({"name": "%s", "nodes": %zu, "compile_ms": %g})"
              "\n",
              kind, graph.node_count(), microseconds / 1000);
}

}  // namespace

int main() {
  // Scalars become register code and vectors become fused loops, by different passes.
  for (const int nodes : {10'000, 100'000}) measure("scalars", {}, nodes);
  for (const int nodes : {10'000, 100'000}) measure("vectors", {256}, nodes);
}
