// The spool program, as a shell runs it.
#ifdef SPOOL_PROGRAM

#include "shell.hpp"

using namespace spool;
using namespace spool::testing;
using nlohmann::ordered_json;

namespace {

const ordered_json kLoss = ordered_json::parse(R"({"loss": {"dtype": "float32", "shape": [], "data": [37.5]}})");

}  // namespace

TEST_CASE_FIXTURE(Shell, "run takes every form of input") {
  write("object.json", R"({"x": {"dtype": "float32", "shape": [2, 3], "data": [1, -2, 1, 0, 2, 3]}})");
  write("wide.npy", npy("'<f8'", "(2, 3)", bytes_of<double>({1, -2, 1, 0, 2, 3})));
  write("narrow.npy", npy("'|i1'", "(2, 3)", bytes_of<std::int8_t>({1, -2, 1, 0, 2, 3})));
  for (const char* name : {"named.npz", "named.safetensors"})
    save_tensors({{"x", tensor<double>({1, -2, 1, 0, 2, 3}, {2, 3})}}, *this / name);
  for (const std::string words :
       {"--inputs named.npz", "--inputs named.safetensors", "--inputs inputs.json", "--inputs=object.json --eager",
        "x=wide.npy --threads 2", "x=narrow.npy --check-finite"}) {
    CHECK(json("run graph.json " + words) == kLoss);
  }
  write("empty.json", R"({"x": []})");
  CHECK(json("run graph.json --inputs empty.json")["loss"]["data"][0] == 0);
}

TEST_CASE_FIXTURE(Shell, "grad gives the same results compiled, eagerly and through a saved graph") {
  const auto expected = ordered_json::parse(R"({"loss": {"dtype": "float32", "shape": [], "data": [37.5]},
    "x_grad": {"dtype": "float32", "shape": [2, 3], "data": [3, 0, 0, 0, 12, 27]},
    "w_grad": {"dtype": "float32", "shape": [3], "data": [1, 1, 1]}})");
  CHECK(json("grad graph.json --of loss --wrt x,w --inputs inputs.json") == expected);
  CHECK(json("grad graph.json --of loss --wrt x --wrt w --inputs inputs.json --eager") == expected);
  CHECK(output("grad graph.json --of loss --wrt x,w -o gradient.json").empty());
  CHECK(json("run gradient.json --inputs inputs.json") == expected);
  CHECK(json("grad graph.json --inputs inputs.json").back() == expected["w_grad"]);
}

TEST_CASE_FIXTURE(Shell, "grad -o writes a side file unless asked not to") {
  const Var w = parameter(ones({2000}), "w");
  save(trace([&] { return sum(w * w); }, {}), path() / "large.json");
  output("grad large.json -o two.json");
  CHECK(contains(contents(path() / "two.json"), "tensor_file"));
  output("grad large.json -o one.json --single-file");
  CHECK(from_json(contents(path() / "one.json")).parameter("w").size(0) == 2000);
}

TEST_CASE_FIXTURE(Shell, "show, ops and help") {
  const Graph graph = from_json(kExample);
  CHECK(output("show graph.json") == summary(graph));
  CHECK(output("show graph.json --dot") == to_dot(graph));
  CHECK(json("ops").size() > 50);
  CHECK(json("ops ArgMax")[0]["differentiable"] == false);
  CHECK(json("ops Max")[0]["attrs"][0]["default"] == "all");
  CHECK(contains(output("--help"), "grad"));
  CHECK(contains(output("grad --help"), "--wrt"));
  CHECK(output("--version").starts_with("spool "));
}

TEST_CASE_FIXTURE(Shell, "plans are shown and timed") {
  const std::string plan = output("show graph.json --plan --sizes batch=2");
  CHECK(contains(plan, "Cube"));
  CHECK(output("show graph.json --plan --inputs inputs.json") == plan);
  check_fails("show graph.json --plan", 1, "batch");
  CHECK(contains(output("show graph.json --plan --ir --sizes batch=1"), "= multiply %"));
  check_fails("show graph.json --ir", 2, "--plan");

  const ordered_json report = json("bench graph.json --inputs inputs.json --profile");
  CHECK(report.at("median_us") <= report.at("p999_us"));
  CHECK(report.at("p999_us") <= report.at("max_us"));
  CHECK(report.at("compile_ms") > 0);
  CHECK(report.at("runs") >= 5);
  CHECK(report.at("workspace_bytes").is_number_unsigned());
  CHECK(!report.at("steps").empty());
}

TEST_CASE_FIXTURE(Shell, "bad input gives status 1") {
  for (const auto& [inputs, phrase] : std::map<std::string, std::string>{
           {R"({})", "no value for input \"x\" (float32[batch, 3])"},
           {R"({"X": 1})", "no input \"X\""},
           {R"({"x": 1})", "must be float32[batch, 3], but is float32[]"},
           {R"({"x": [[1, 2, 3], [4, 5]]})", "differ in length: 3 and 2"},
           {R"({"x": [[1, 2, [3]]]})", "element 2"},
           {R"({"x": {"dtype": "float64", "shape": [1, 3], "data": [1, 2, 3]}})", "but is float64[1, 3]"}}) {
    write("bad.json", inputs);
    check_fails("run graph.json --inputs bad.json", 1, phrase);
  }
  write("huge.npy", npy("'<f8'", "(1, 3)", bytes_of<double>({1, 2, 1e300})));
  check_fails("run graph.json x=huge.npy", 1, "1e+300 does not fit float32");
  write("odd.npy", npy("'<i4'", "(1, 3)", bytes_of<std::int32_t>({1, 2, 16777217})));
  check_fails("run graph.json x=odd.npy", 1, "16777217 does not fit float32");
  check_fails("run graph.json x=odd.npy --inputs inputs.json", 1, "given twice");
  check_fails("run absent.json", 1, "cannot read absent.json");
  check_fails("grad graph.json --of los --inputs inputs.json", 1, "did you mean \"loss\"");
  check_fails("ops Cubee", 1, "did you mean \"Cube\"");
  write("overflow.json", R"({"x": [[1, 2, 1e30]]})");
  check_fails("run graph.json --inputs overflow.json --check-finite", 1, "Cube (node 0, \"c\")");
  check_fails("grad graph.json --inputs overflow.json --check-finite", 1, "Cube (node 0, \"c\")");
}

TEST_CASE_FIXTURE(Shell, "wrong usage gives status 2") {
  check_fails("", 2, "no command");
  check_fails("rnu", 2, "unknown command");
  check_fails("run", 2, "no graph file");
  check_fails("run graph.json --input inputs.json", 2, "did you mean \"--inputs\"");
  check_fails("run graph.json --inputs", 2, "needs a value");
  check_fails("run graph.json inputs.json", 2, "NAME=FILE.npy");
  check_fails("run graph.json --threads 0", 2, "--threads");
  check_fails("run graph.json --eager=no", 2, "takes no value");
  check_fails("grad graph.json --of loss --of m", 2, "twice");
  check_fails("grad graph.json --wrt x,", 2, "empty");
  check_fails("grad graph.json --single-file", 2, "-o");
  check_fails("show graph.json --plan --dot", 2, "--dot");
  check_fails("show graph.json --plan --sizes batch=many", 2, "many");
}

TEST_CASE_FIXTURE(Shell, "an option never takes another argument for its missing value") {
  for (const std::string words : {"-o --eager", "-o ''", "-o=", "--of= -o out.json", "-o out.json --of=", "-o --"}) {
    check_fails("grad graph.json " + words, 2, "needs a value");
  }
  check_fails("grad --of= graph.json", 2, "--of needs a value");
  check_fails("run graph.json --eager=true", 2, "takes no value");
  check_fails("run graph.json -x", 2, "unknown option -x");
  check_fails("grad graph.json --single-file --o out.json", 2, "unknown option --o");
}

TEST_CASE_FIXTURE(Shell, "arguments are taken as they are written") {
  for (const std::string name : {"[a,b]", "show", "++", "-g.json"}) {
    write(name, kExample);
    CHECK(json("run --inputs inputs.json -- '" + name + "'") == kLoss);
  }
  output("grad -o=equals.json graph.json");
  output("grad -o '[a,b]' show");
  CHECK(load(*this / "equals.json").outputs().size() == 2);
  CHECK(load(*this / "[a,b]").outputs().size() == 2);
  CHECK(contains(output("show graph.json --plan --sizes batch=010"), "[10, 3]"));
  check_fails("run graph.json --threads 0x2", 2, "whole number");
}

TEST_CASE_FIXTURE(Shell, "long results are whole, and a closed pipe ends the program quietly") {
  Var values = noise(1, {100'000});
  save(trace([&] { return values; }, {}), path() / "large.json");
  CHECK((json("run large.json")["output"]["data"].get<Numbers>() == values.to_vector()));
  const Outcome outcome = spool("run large.json", "head -c 1");
  CHECK(outcome.status == 0);
  CHECK(outcome.errors == "");
  check_fails("run large.json >&-", 1, "cannot write");
}

TEST_CASE_FIXTURE(Shell, "docs/operators.md is up to date") {
  INFO("write it again with: ./dev docs");
  CHECK((output("ops --markdown") == contents(SPOOL_OPERATOR_REFERENCE)));
}

#endif
