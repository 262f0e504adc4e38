// A bad graph file is refused with its cause.
#include "scratch.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

struct Fault {
  std::string old;
  std::string replacement;
  std::vector<std::string> phrases;
};

void check_faults(const std::string& json, const std::vector<Fault>& faults) {
  for (const Fault& fault : faults) {
    CHECK(refuses([&] { from_json(replaced(json, fault.old, fault.replacement)); }, fault.phrases));
  }
}

const std::string kLoop = R"({"format": "spool-graph", "version": 1,
  "inputs": [{"name": "x", "dtype": "float32", "shape": []}],
  "nodes": [{"op": "Scan", "inputs": ["x"], "outputs": ["y"], "attrs": {"length": 2, "body": {
    "inputs": [{"name": "s", "dtype": "float32", "shape": []}],
    "nodes": [{"op": "Cube", "inputs": ["s"], "outputs": ["t"]}], "outputs": ["t"]}}}],
  "outputs": ["y"]})";

}  // namespace

TEST_CASE("text that is not a graph") {
  CHECK_REFUSES(from_json(""), "empty");
  CHECK_REFUSES(from_json("[1]"), "not a graph file");
  CHECK_REFUSES(from_json(std::string("{\0}\0", 4)), "UTF-16");
  CHECK_REFUSES(from_json("\x08\x09"), "ONNX");
  CHECK_REFUSES(from_json(kExample + "{}"), "invalid JSON");
  CHECK_REFUSES(from_json(std::string(1'000'000, '[')), "256 levels of nesting");
  for (std::size_t size = 1; size < kExample.size() - 1; ++size) {
    CHECK_REFUSES(from_json(kExample.substr(0, size)), "invalid JSON", "cut short");
  }
  check_faults(kExample, {{"spool-graph", "onnx", {"\"format\"", "onnx"}},
                          {"\"version\": 1", "\"version\": 2", {"version 2", "version 1", "newer"}},
                          {"\"version\"", "\"verison\"", {"did you mean \"version\""}},
                          {"\"version\": 1,", "\"version\": 1", {"invalid JSON", "line 4"}},
                          {"\"version\": 1,", R"("version": 1, "version": 1,)", {"line 3", "\"version\" twice"}},
                          {"\"version\": 1,", R"("version": 1, "metadata": 3,)", {"metadata", "an object"}},
                          {"\"parameters\"", "\"paramters\"", {"paramters", "did you mean \"parameters\""}}});
}

TEST_CASE("bad inputs and tensors") {
  const std::string w = R"("float32", "shape": [3], "data": [0.5, -1.0, 2.0])";
  check_faults(kExample, {{"float32", "float8", {"input \"x\"", "dtype", "float8"}},
                          {"float32", "float", {"did you mean \"float32\""}},
                          {"\"name\"", "\"nam\"", {"input 0", "did you mean \"name\""}},
                          {"\"batch\"", "-1", {"input \"x\"", "-1"}},
                          {"\"batch\"", "null", {"input \"x\"", "shape", "null"}},
                          {R"("name": "x", )", "", {"input 0", "\"name\" is missing"}},
                          {R"("name": "w")", R"("name": "")", {"empty"}},
                          {"[3]", "[4]", {"parameter \"w\"", "4 values", "got 3"}},
                          {"[3]", "[-3]", {"parameter \"w\"", "-3"}},
                          {"[3]", "[2.5]", {"parameter \"w\"", "2.5"}},
                          {"[3]", "[1000000000000]", {"1000000000000 values"}},
                          {"[3]", "[4294967296, 4294967296]", {"too many elements"}},
                          {"-1.0", "\"-1\"", {"parameter \"w\"", "element 1", "\"-1\""}},
                          {"-1.0", "null", {"element 1", "null"}},
                          {"-1.0", "1e39", {"element 1", "does not fit float32"}},
                          {w, R"("int32", "shape": [1], "data": [2147483648])", {"does not fit int32"}},
                          {w, R"("int64", "shape": [1], "data": [9223372036854775808])", {"fits int64"}},
                          {w, R"("int64", "shape": [1], "data": [9007199254740993.0])", {"plain digits"}},
                          {w, R"("bool", "shape": [1], "data": [2])", {"true or false"}},
                          {w, R"("float32", "shape": [3], "tensor": "w")", {"tensor_file"}}});
}

TEST_CASE("bad names") {
  check_faults(kExample,
               {{R"(["m"], "outputs")", R"(["los"], "outputs")", {"ReduceSum (node 2", "did you mean \"loss\""}},
                {R"(["c"])", R"(["m"])", {"node 1", "\"m\" is defined twice", "node 0"}},
                {R"("name": "w")", R"("name": "x")", {"\"x\" is defined twice"}},
                {R"(["x"])", R"(["m"])", {R"(cycle: "c" needs "m" needs "c")"}},
                {R"(["x"])", R"(["c"])", {R"(cycle: "c" needs "c")"}},
                {R"(["c"])", "[]", {"node 0", "at least one output"}},
                {"[\"loss\"]\n", R"(["other"])", {"\"outputs\"", "\"other\" is not defined"}},
                {"[\"loss\"]\n", R"(["loss", "loss"])", {"listed twice"}},
                {"[\"loss\"]\n", R"([], "updates": {"x": "c"})", {"\"x\" is not a parameter"}},
                {"[\"loss\"]\n", R"([], "updates": {"w": "loss"})", {"updates", "float32[3]"}}});
}

TEST_CASE("bad nodes") {
  check_faults(kExample, {{"\"attrs\"", "\"atrs\"", {"node 2", "did you mean \"attrs\""}},
                          {"keepdims", "keepdim", {"ReduceSum (node 2, \"loss\")", "did you mean \"keepdims\""}},
                          {"false", "\"no\"", {"attribute \"keepdims\"", "true or false"}},
                          {"\"keepdims\": false", "\"axes\": 1", {"attribute \"axes\"", "a list"}},
                          {"\"keepdims\": false", "\"axes\": [2]", {"ReduceSum", "axis 2"}},
                          {R"(["m"]})", R"(["m"], "attrs": {"ties": "some"}})", {"Max", "some", "split"}},
                          {R"(["c"])", R"(["c", "d"])", {"Cube", "1 output"}},
                          {"\"batch\", 3", "\"batch\", 4", {"Max (node 1, \"m\")", "4", "3"}}});
}

TEST_CASE("a size that overflows is refused with its node") {
  CHECK_REFUSES(from_json(R"({"format": "spool-graph", "version": 1,
    "inputs": [{"name": "x", "dtype": "float32", "shape": [1099511627776]}],
    "nodes": [{"op": "Einsum", "inputs": ["x", "x"], "outputs": ["y"], "attrs": {"equation": "i,j"}}],
    "outputs": ["y"]})"),
                "Einsum (node 0, \"y\")", "too many elements");
}

TEST_CASE("all unknown operators are listed at once, those in subgraphs too") {
  CHECK_REFUSES(from_json(replaced(example_with("Cube", "Cubee"), "Max", "max")), R"("Cubee" (did you mean "Cube"?))",
                R"("max" (did you mean "Max"?))");
  CHECK_REFUSES(from_json(replaced(replaced(kLoop, "Scan", "Loop"), "Cube", "Cubed")), "\"Loop\"", "\"Cubed\"");
}

TEST_CASE("a subgraph has names of its own, and no parameters") {
  CHECK(from_json(kLoop)(scalar(2.0F)).item() == 512);
  check_faults(kLoop, {{R"(["s"])", R"(["x"])", {"Scan (node 0, \"y\")", "\"body\"", "\"x\" is not defined"}},
                       {R"("body": {)", R"("body": {"parameters": [], )", {"unknown field \"parameters\""}},
                       {R"(["t"]}})", R"([]}})", {"Scan"}}});
}
