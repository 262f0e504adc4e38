// Weights in files beside the model.
#include "models.hpp"

namespace spool::testing::proto {
namespace {

Bytes external_model(const std::string& location, const Strings& more = {}) {
  return scaling(header("w", kFloat, {2}) + field(13, entry("location", location)) + fields(13, more) + field(14, 1));
}

class ModelFolder : public Scratch {
 public:
  ModelFolder() {
    fs::create_directories(*this / "model/data");
    write("model/w.bin", bytes_of<float>({2, 3}));
    write("model/data/all.bin", bytes_of<float>({0, 1, 4, 5, 6, 7}));
    write("outside.bin", bytes_of<float>({8, 9}));
  }

  static Numbers weights_of(const fs::path& path) { return load_onnx(path).parameter("w").to_vector(); }
  Numbers weights(const std::string& location, const Strings& more = {}) const {
    return weights_of(write("model/m.onnx", external_model(location, more)));
  }
};

TEST_CASE_FIXTURE(Scratch, "exported external data is replaced with its model, unless a copy needs it") {
  const Var w = parameter(noise(1, {300}), "w"), v = parameter(noise(2, {300}), "v"), b = parameter(number(2), "b");
  const Graph graph = trace([&](const Var& x) { return x * w * v + b; }, {{"x", float64, {}}});
  const Var first = graph(number(1));
  save_onnx(graph, *this / "model.onnx", {.external_data = true});
  CHECK(fs::file_size(*this / "model.onnx") < 1000);
  fs::copy(*this / "model.onnx", *this / "copy.onnx");
  for (int round = 0; round < 2; ++round) {
    w.assign(w + 1);
    save_onnx(graph, *this / "model.onnx", {.external_data = true});
  }
  CHECK(names().size() == 4);
  CHECK(near(load_onnx(*this / "model.onnx")(number(1)), graph(number(1))));
  CHECK(near(load_onnx(*this / "copy.onnx")(number(1)), first));
  fs::remove(*this / "copy.onnx");
  save_onnx(graph, *this / "model.onnx");
  CHECK(names() == std::set<std::string>{"model.onnx"});
}

TEST_CASE_FIXTURE(ModelFolder, "external data is read from its offset") {
  CHECK(weights("w.bin") == Numbers{2, 3});
  CHECK(weights("./data/../w.bin") == Numbers{2, 3});
  CHECK(weights("data/all.bin", {entry("offset", "8"), entry("length", "8")}) == Numbers{4, 5});
  CHECK(weights("data/all.bin", {entry("offset", "16")}) == Numbers{6, 7});
}

TEST_CASE_FIXTURE(ModelFolder, "external data that is missing or does not fit is named") {
  CHECK_REFUSES(weights("gone.bin"), "\"w\"", "gone.bin", "No such file");
  CHECK_REFUSES(weights("data"), "cannot read its external data");
  CHECK_REFUSES(weights("w.bin", {entry("offset", "4"), entry("length", "8")}), "w.bin", "cut short");
  CHECK_REFUSES(weights("w.bin", {entry("offset", "18446744073709551615"), entry("length", "8")}), "cut short");
  CHECK_REFUSES(weights("w.bin", {entry("offset", "-4")}), "not a count of bytes");
  CHECK_REFUSES(weights("data/all.bin"), "needs 2 elements", "24 bytes");
  CHECK_REFUSES(from_onnx(external_model("w.bin")), "load_onnx()");
}

TEST_CASE("external data can come from memory") {
  const std::string file = bytes_of<float>({0, 1, 4, 5, 6, 7});
  const auto weights = [&](const std::string& location, const Strings& more) {
    return from_onnx(external_model(location, more), {.external_data = {{"all.bin", file}}}).parameter("w").to_vector();
  };
  CHECK(weights("all.bin", {entry("offset", "8"), entry("length", "8")}) == Numbers{4, 5});
  CHECK_REFUSES(weights("all.bin", {entry("offset", "20"), entry("length", "8")}), "cut short");
  CHECK_REFUSES(weights("other.bin", {}), "other.bin", "external_data");
}

TEST_CASE_FIXTURE(ModelFolder, "external data stays inside the model's folder") {
#ifndef _WIN32  // MinGW's std::filesystem makes no links.
  fs::create_symlink("../outside.bin", *this / "model/out.bin");
  fs::create_directory_symlink("..", *this / "model/up");
  fs::create_symlink("w.bin", *this / "model/in.bin");
#endif
  for (const std::string& location :
       Strings{"../outside.bin", "data/../../outside.bin", (*this / "outside.bin").string(),
               (*this / "model/w.bin").string(), "out.bin", "up/outside.bin", std::string("w.bin\0x", 7)}) {
    INFO(location);
    CHECK_REFUSES(weights(location), "its external data");
  }
  CHECK_REFUSES(weights("../outside.bin"), "must be inside the model's folder");
#ifndef _WIN32
  CHECK_REFUSES(weights("out.bin"), "must be inside the model's folder");
  CHECK(weights("in.bin") == Numbers{2, 3});
#endif
}

#ifndef _WIN32  // MinGW's std::filesystem makes no links.
TEST_CASE_FIXTURE(ModelFolder, "a model that is a link finds its external data") {
  SUBCASE("in a download cache, where the data is a link too") {
    fs::create_directories(*this / "blobs");
    fs::create_directories(*this / "snapshots/main");
    write("blobs/1f", external_model("m.onnx_data"));
    write("blobs/2e", bytes_of<float>({6, 7}));
    fs::create_symlink("../../blobs/1f", *this / "snapshots/main/m.onnx");
    fs::create_symlink("../../blobs/2e", *this / "snapshots/main/m.onnx_data");
    CHECK(weights_of(*this / "snapshots/main/m.onnx") == Numbers{6, 7});

    fs::remove(*this / "snapshots/main/m.onnx_data");
    fs::create_symlink("../../outside.bin", *this / "snapshots/main/m.onnx_data");
    CHECK_REFUSES(weights_of(*this / "snapshots/main/m.onnx"), "must be inside the model's folder");
  }
  SUBCASE("beside the file that it leads to") {
    fs::create_symlink(write("model/m.onnx", external_model("w.bin")), *this / "latest.onnx");
    CHECK(weights_of(*this / "latest.onnx") == Numbers{2, 3});
  }
}
#endif

}  // namespace
}  // namespace spool::testing::proto
