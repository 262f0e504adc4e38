// Narrow types in tensor files and graph files, and `spool quantize`.
#include "scratch.hpp"
#ifdef SPOOL_PROGRAM
#include "shell.hpp"
#endif

namespace spool::testing {
namespace {

constexpr DType kNarrowTypes[] = {float16, bfloat16, int8, uint8};

Tensor counting(const Shape& shape, DType dtype) {
  return cast(reshape(arange(zeros(shape).size()) * 100 / zeros(shape).size(), shape), dtype).value();
}

}  // namespace

TEST_CASE("tensor files hold narrow types, which readers widen unless told to keep them") {
  const Scratch folder;
  for (const DType dtype : kNarrowTypes) {
    const Tensor values = counting({3, 5}, dtype), wide = values.cast(size_of(dtype) == 2 ? float32 : int32);
    for (const char* name : {"t.safetensors", "t.npz"}) {
      if (dtype == bfloat16 && name[2] == 'n') {
        CHECK_REFUSES(save_tensors({{"t", values}}, folder / name), "NumPy has no bfloat16");
        continue;
      }
      save_tensors({{"t", values}}, folder / name);
      CHECK(near(load_tensors(folder / name).at("t"), wide, 0));
      CHECK(near(load_tensors(folder / name, NarrowTypes::keep).at("t"), values, 0));
    }
  }
  const std::string big_endian = npy("'>f2'", "(2, 2)", std::string("\x3C\0\x40\0\x42\0\xC4\0", 8), true);
  CHECK(near(from_npy(big_endian, NarrowTypes::keep), matrix<float>({{1, 3}, {2, -4}}).cast(float16), 0));
}

TEST_CASE("graph files hold narrow inputs and weights, in the text or beside it") {
  const Scratch folder;
  for (const DType dtype : kNarrowTypes) {
    const Var small = parameter(counting({2}, dtype), "small"), large = parameter(counting({2, 900}, dtype), "large");
    const auto f = [&](const Var& x) { return matmul(cast(x, float32) + cast(small, float32), large); };
    save(trace(f, {{"x", dtype, {2}}}), folder / "g.json");
    const Graph loaded = load(folder / "g.json");
    CHECK(near(loaded.parameter("small"), small, 0));
    CHECK(near(loaded.parameter("large"), large, 0));
    CHECK(near(loaded(small), f(small), 0));
    CHECK_REFUSES(save_c(loaded, folder / "g.c"), std::string(to_string(dtype)));
  }
  const auto with_weight = [](const std::string& type, const std::string& data) {
    return from_json(example_with(R"("float32", "shape": [3], "data": [0.5, -1.0, 2.0])",
                                  fmt::format(R"("{}", "shape": [3], "data": [{}])", type, data)));
  };
  CHECK_REFUSES(with_weight("int8", "1, 128, 3"), "128 does not fit int8");
  CHECK_REFUSES(with_weight("uint8", "1, -1, 3"), "-1 does not fit uint8");
  CHECK_REFUSES(with_weight("float16", "1, 70000, 3"), "does not fit float16");
}

#ifdef SPOOL_PROGRAM
TEST_CASE_FIXTURE(Shell, "quantize writes a smaller graph, and reports the errors of its weights and outputs") {
  const Var w = parameter(cast(noise(1, {3, 2000}), float32).value(), "w");
  save(trace([&](const Var& x) { return matmul(x, w); }, {{"x", float32, {"batch", 3}}}, {"y"}), *this / "wide.json");
  const std::string report = output("quantize wide.json --to bfloat16 --inputs inputs.json -o narrow.json");
  CHECK(contains(report, "%  w\n"));
  CHECK(contains(report, "%  y\n"));
  CHECK(near(load(*this / "narrow.json").parameter("w"), w.value().cast(bfloat16), 0));
  CHECK(output("run narrow.json --inputs inputs.json -o y.npz") == "");
  CHECK(near(load_tensors(*this / "y.npz").at("y"), matmul(matrix<float>({{1, -2, 1}, {0, 2, 3}}), w), 1e-2));

  check_fails("quantize wide.json", 2, "-o OUT.json");
  check_fails("quantize wide.json --to int4 -o n.json", 2, "int4");
  check_fails("quantize wide.json --to float16 --block 8 -o n.json", 2, "--block");
  check_fails("quantize narrow.json -o n.json", 1, "no float32 parameter");
}
#endif

}  // namespace spool::testing
