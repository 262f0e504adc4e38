// ONNX files in the spool program.
#ifdef SPOOL_PROGRAM

#include "models.hpp"
#include "serialization/shell.hpp"

namespace spool::testing::proto {
namespace {

class OnnxShell : public Shell {
 public:
  OnnxShell() {
    write("m.onnx", scaling());
    write("x.json", R"({"x": [[1, 2]]})");
    write("rows.csv", "x0,x1,target0,target1\n1,2,1,2\n3,1,3,1\n");
  }

  Numbers result(const std::string& words, const std::string& name) const { return json(words)[name]["data"]; }
};

TEST_CASE_FIXTURE(OnnxShell, "import writes a graph file, and export writes it back") {
  write("model.bin", scaling());
  CHECK(output("import model.bin -o m.json") == "");
  CHECK(parameter_names(load(*this / "m.json")) == Strings{"w"});
  CHECK(output("export m.json -o back.ONNX") == "");
  CHECK(load_onnx(*this / "back.ONNX")(matrix<float>({{1, 2}})).to_vector() == Numbers{2, 6});

  check_fails("import m.onnx", 2, "-o OUT.json");
  check_fails("export m.json -o m.txt", 2, ".onnx");
  check_fails("import m.json -o again.json", 1, "m.json");
  check_fails("run model.bin", 1, "spool import");
}

TEST_CASE_FIXTURE(OnnxShell, "every command takes an ONNX model") {
  write("M.Onnx", scaling());
  CHECK(result("run M.Onnx --inputs x.json", "y") == Numbers{2, 6});
  CHECK(result("grad m.onnx --inputs x.json", "w_grad") == Numbers{1, 2});
  CHECK(contains(output("show m.onnx"), "float32[batch, 2]"));
  CHECK(json("bench m.onnx --inputs x.json").contains("median_us"));
}

TEST_CASE_FIXTURE(OnnxShell, "--weights refuses a tensor that is not one of PyTorch's") {
  write("folded.onnx",
        model(graph({input("x", {"batch", 2})}, {named("/gate/Mul", node("Mul", {"x", "onnx::Mul_3"}, {"y"}))}, {"y"},
                    {floats("onnx::Mul_3", {2}, {2, 3})})) +
            field(2, "pytorch"));
  check_fails("train folded.onnx --data rows.csv --standard-loss mse -o t.json --weights w.npz", 1,
              "gate.Mul_3.folded");
}

TEST_CASE_FIXTURE(OnnxShell, "a graph file is read even if its name ends in .onnx") {
  write("graph.onnx", kExample);
  CHECK(result("run graph.onnx --inputs inputs.json", "loss") == Numbers{37.5});
}

TEST_CASE_FIXTURE(OnnxShell, "an output whose name ends in .onnx is ONNX") {
  output("grad m.onnx -o g.onnx");
  CHECK(load_onnx(*this / "g.onnx")(Vars{matrix<float>({{1, 2}})})[1].to_vector() == Numbers{1, 2});

  const std::string train = "train m.onnx --data rows.csv --standard-loss mse --quiet -o t.onnx ";
  output(train + "--optimizer sgd --rate 0.1 --epochs 100");
  CHECK(near(load_onnx(*this / "t.onnx").parameter("w"), tensor<float>({1, 1}), 1e-4));
  check_fails(train + "--checkpoint c.onnx", 2, "a checkpoint is JSON");

  write("line.onnx",
        model(graph({input("x", {"n"}), input("y", {"n"})},
                    {node("Mul", {"x", "w"}, {"p"}), node("Sub", {"p", "y"}, {"r"})}, {"r"}, {floats("w", {1}, {2})})));
  write("line.csv", "x,y\n1,4\n2,6\n3,8\n");
  CHECK(spool("fit line.onnx --data line.csv -o fitted.onnx").status == 0);
  CHECK(near(load_onnx(*this / "fitted.onnx").parameter("w"), tensor<float>({40.0F / 14}), 1e-4));
}

TEST_CASE_FIXTURE(OnnxShell, "train asks about undecided tensors, also in a converted file") {
  write("two.onnx",
        model(graph({input("x", {"batch", 2})}, {node("Mul", {"x", "a"}, {"h"}), node("Add", {"h", "b"}, {"y"})}, {"y"},
                    {floats("a", {2}, {2, 3}), floats("b", {2}, {4, 5})})));
  output("import two.onnx -o two.json");
  output("export two.json -o again.onnx");
  const std::string options = " --data rows.csv --standard-loss mse --quiet -o t.json";
  for (const char* file : {"two.onnx", "two.json", "again.onnx"})
    check_fails(fmt::format("train {}{}", file, options), 1, "buffers: a, b.");
  output("train again.onnx --train '*' --freeze b" + options);
  CHECK(load(*this / "t.json").parameter("a").to_vector() != Numbers{2, 3});
  CHECK(load(*this / "t.json").parameter("b").to_vector() == Numbers{4, 5});
}

TEST_CASE_FIXTURE(OnnxShell, "notices and refusals go to standard error") {
  write("half.onnx", scaling(header("w", kHalf, {2}) + fields(5, Shape{0x3c00, 0x3c00})));
  const Outcome outcome = spool("grad half.onnx --inputs x.json");
  CHECK(outcome.status == 0);
  CHECK(outcome.errors == "spool: half.onnx: float16 is widened to float32\n");

  write("odd.onnx", model(graph({input("x", {2})}, {named("first", node("Mystery", {"x"}, {"y"}))}, {"y"})));
  check_fails("import odd.onnx -o odd.json", 1, "Mystery \"first\"");
  CHECK(!names().contains("odd.json"));
}

TEST_CASE_FIXTURE(OnnxShell, "docs/onnx-operators.md is up to date") {
  INFO("write it again with: ./dev docs");
  CHECK((output("ops --onnx") == contents(SPOOL_ONNX_REFERENCE)));
}

}  // namespace
}  // namespace spool::testing::proto

#endif
