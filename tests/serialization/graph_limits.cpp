// The limits, as they apply to graph files.
#include "format/precheck.hpp"
#include "limited.hpp"
#include "runtime/hash_index.hpp"
#include "scratch.hpp"

namespace spool::testing::graph_limits {

std::string repeated(const std::string& piece, int count) {
  std::string whole;
  while (count-- > 0) whole += piece;
  return whole;
}

const std::string kInputs = R"("inputs": [{"name": "x", "dtype": "int64", "shape": [1, 1]}])";

std::string graph_of(const std::string& nodes, const std::string& more = "") {
  return R"({"format": "spool-graph", "version": 1, )" + more + kInputs + R"(, "nodes": [)" + nodes +
         R"(], "outputs": ["y"]})";
}

// One node more than it has levels of subgraphs.
std::string nested(int levels) {
  return graph_of(repeated(R"({"op": "Checkpoint", "inputs": ["x"], "outputs": ["y"], "attrs": {"body": {)" + kInputs +
                               R"(, "nodes": [)",
                           levels) +
                  R"({"op": "Neg", "inputs": ["x"], "outputs": ["y"]})" +
                  repeated(R"(], "outputs": ["y"]}}})", levels));
}

TEST_CASE("nodes count with those of subgraphs, however they are spelt") {
  const Limited limited(&FileLimits::nodes, 4);
  CHECK(from_json(nested(3)).node_count() == 1);
  CHECK_REFUSES(from_json(nested(4)), "4 nodes", "--limit nodes=");
  CHECK_REFUSES(detail::check_node_count(detail::FileBytes(nested(4))), "4 nodes");
  CHECK_REFUSES(from_json(replaced(nested(4), "\"op\"", R"("\u006fp")")), "4 nodes");
}

TEST_CASE("the quick count takes nothing else for a node") {
  const std::string node = R"({"op": "Neg", "inputs": ["x"], "outputs": ["y"]})";
  const Limited limited(&FileLimits::nodes, 1);
  for (const std::string& json :
       {graph_of(node, R"("metadata": {"nodes": [{"op": 1}], "a": {"op": 1}, "b": {"op": 2}}, )"),
        graph_of("// " + node + "\r" + node + "/** / " + node + " **/"),
        graph_of(node, R"("metadata": {"a\\": "\"}, \"nodes\": [{\"op\": 1}, {\"op\": 1}"}, )")}) {
    CHECK(from_json(json).node_count() == 1);
  }
}

TEST_CASE_FIXTURE(Scratch, "a long file is refused for its nodes before it is parsed") {
  // It is cut short, which the parser would report. Its pieces end at every place in a node.
  const std::string node = R"({"op": "A\"", /* a */ "inputs": []},)" + std::string("// b\n");
  const std::string json = R"({"nodes": [)" + repeated(node, 70'000);
  const Limited limited(&FileLimits::nodes, 69'000);
  CHECK_REFUSES(detail::check_node_count(detail::FileBytes::open(write("long.json", json))), "69000 nodes");
  CHECK_REFUSES(load(path() / "long.json"), "long.json: the graph", "69000 nodes");
  set_file_limits({.nodes = 69'999});
  CHECK_REFUSES(from_json(json), "69999 nodes");
  set_file_limits({.nodes = 70'000});
  CHECK_REFUSES(from_json(json + std::string(100'000, ' ')), "cut short");
}

TEST_CASE("the quick count goes on past bare NaN and Infinity, wherever they lie") {
  // The length is odd, so the file's pieces end at every place in a node.
  const std::string node = R"({"op": "A", "a": [NaN, -Infinity, Infinity]},)";
  REQUIRE(node.size() % 2 == 1);
  const Limited limited(&FileLimits::nodes, 69'999);
  CHECK_REFUSES(detail::check_node_count(detail::FileBytes(R"({"nodes": [)" + repeated(node, 70'000))), "69999 nodes");
}

TEST_CASE("no limit on nesting lets a file overflow the stack") {
  constexpr int kDeep = 200'000;
  const std::string lists = repeated("[", kDeep) + repeated("]", kDeep);
  const std::string json = example_with("\"inputs\"", "\"metadata\": {\"a\": " + lists + "},\n  \"inputs\"");
  CHECK_REFUSES(from_json(json), "line 4", "256 levels of nesting");
  const Limited limited(&FileLimits::nesting, 1'000'000);
  CHECK((to_json(from_json(json)) == json));
  CHECK(from_json(nested(64))(ones({1, 1}, int64)).item() == -1);
  CHECK_REFUSES(from_json(nested(5000)), "subgraphs are nested more than 64 deep");
}

TEST_CASE("the limit on rank holds for inputs, tensors and results") {
  const std::string axes = "[" + repeated("1, ", 64) + "3]";
  CHECK_REFUSES(from_json(example_with("[\"batch\", 3]", axes)), "input \"x\"", "64 axes");
  CHECK_REFUSES(from_json(example_with("[3]", axes)), "parameter \"w\"", "64 axes");

  // Each of these doubles the rank.
  std::string nodes = R"({"op": "Neg", "inputs": ["x"], "outputs": ["v0"]})";
  for (int i = 0; i < 60; ++i) {
    nodes += fmt::format(R"(, {{"op": "Gather", "inputs": ["v{0}", "v{0}"], "outputs": ["v{1}"]}})", i, i + 1);
  }
  CHECK_REFUSES(from_json(graph_of(nodes)), "Gather (node 6, \"v6\")", "64 axes");

  const Limited limited(&FileLimits::rank, 65);
  CHECK(from_json(example_with("[3]", axes)).parameter("w").rank() == 65);
}

TEST_CASE_FIXTURE(Scratch, "the limit on memory counts the text, the parsed text and each use of a stored tensor") {
  const Var w = parameter(ones({2000}), "w");
  const SavedGraph saved = save_to_memory(trace([&] { return w * 2; }, {}));
  const std::string twice =
      replaced(saved.json, "\"parameters\": [",
               R"("parameters": [{"name": "v", "dtype": "float32", "shape": [2000], "tensor": "w"},)");
  const Graph shared = from_json(twice, saved.side_file);
  shared.parameter("v").assign(zeros({2000}));
  CHECK(sum(shared.parameter("w")).item() == 2000);

  const Limited limited(&FileLimits::memory, 12'000);
  CHECK_NOTHROW(from_json(saved.json, saved.side_file));
  CHECK_REFUSES(from_json(twice, saved.side_file), "parameter \"w\"", "12000 bytes");
  CHECK_REFUSES(from_json("[" + repeated("0,", 1000) + "0]"), "parsed", "12000 bytes");
  CHECK_REFUSES(from_json(kExample + std::string(12'000, ' ')), "12000 bytes");
  CHECK_REFUSES(load(write("padded.json", kExample + std::string(12'000, ' '))), "padded.json", "12000 bytes");
}

TEST_CASE("a hash index tells apart items whose hashes are equal, as it grows") {
  constexpr std::uint32_t kItems = 1000;
  detail::HashIndex index;
  for (std::uint32_t item = 0; item < kItems; ++item) index.add(item / 4, item);
  std::uint32_t found = 0;
  for (std::uint32_t item = 0; item < 2 * kItems; ++item) {
    found += index.find(item / 4, [&](std::uint32_t other) { return other == item; }) == item ? 1 : 0;
  }
  CHECK(found == kItems);
}

}  // namespace spool::testing::graph_limits
