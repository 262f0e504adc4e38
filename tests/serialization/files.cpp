// Side files, atomic saves and .npy arrays.
#include <thread>

#include "saved_graphs.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Tensor read_npy(const std::string& bytes) { return load_npy(Scratch().write("array.npy", bytes)); }

}  // namespace

TEST_CASE("only tensors of over 1,024 elements go to a side file") {
  const Scratch folder;
  save(filled(1, 1024), folder / "model.json");
  CHECK(folder.names().size() == 1);
  save(filled(2, 1025, "__metadata__"), folder / "model.json");
  CHECK(folder.names().size() == 2);
  CHECK(value_in(folder / "model.json") == 2);
  CHECK_REFUSES(from_json(contents(folder / "model.json")), "side file", "load()");
  save(filled(3), folder / "model.json", {.single_file = true});
  CHECK(folder.names().size() == 1);
  CHECK(from_json(contents(folder / "model.json"))().item() == 3);
}

TEST_CASE("a save removes its own old side files and no others") {
  const Scratch folder;
  save(filled(1), folder / "model.json");
  const std::string old = side_file(folder);
  save(filled(5), folder / "model.json.bak");
  folder.write("model.json.notes.safetensors", "");
  save(filled(2), folder / "model.json");
  CHECK(!fs::exists(folder / old));
  CHECK(folder.names().size() == 5);
  CHECK(value_in(folder / "model.json") == 2);
  CHECK(value_in(folder / "model.json.bak") == 5);
}

TEST_CASE("a bad side file is refused") {
  const Scratch folder;
  const fs::path path = folder / "model.json";
  save(filled(1), path);
  const std::string json = contents(path), name = side_file(folder), bytes = contents(folder / name);
  const auto load_with = [&](const std::string& other) {
    load(folder.write("other.json", replaced(json, name, other)));
  };

  SUBCASE("missing") {
    fs::remove(folder / name);
    CHECK_REFUSES(load(path), name, "missing");
  }
  SUBCASE("stale") {
    folder.write(name, bytes.substr(0, bytes.size() - 1) + '\0');
    CHECK_REFUSES(load(path), name, "stale");
  }
  SUBCASE("outside the folder") {
    const Scratch elsewhere;
    const fs::path outside = elsewhere.write(name, bytes);
    for (const fs::path& other : {outside, fs::relative(outside, folder.path()), fs::path("..")}) {
      CHECK_REFUSES(load_with(other.generic_string()), "own folder");
    }
  }
  SUBCASE("from another writer, and so without a hash") {
    const auto load_bytes = [&](const std::string& stored) {
      load_with(folder.write("own.st", stored).filename().string());
    };
    CHECK_NOTHROW(load_bytes(bytes));
    CHECK_REFUSES(load_bytes("short"), "not a safetensors file");
    CHECK_REFUSES(load_bytes(bytes.substr(0, 1000)), "tensor \"w\"", "not among");
    CHECK_REFUSES(load_bytes(replaced(bytes, "[2000]", "[3000]")), "8000 bytes", "float32[3000]");
    CHECK_REFUSES(load_bytes(replaced(bytes, "F32", "I32")), "float32[2000]", "int32[2000]");
    CHECK_REFUSES(load_bytes(replaced(bytes, "\"w\"", "\"v\"")), "no tensor \"w\"");
  }
}

TEST_CASE("a path that is no file is named") {
  const Scratch folder;
  fs::create_directory(folder / "folder");
  CHECK_REFUSES(save(filled(2), folder / "folder"), "not a regular file");
  CHECK_REFUSES(save(filled(2), folder / "absent/model.json"), "cannot write", "absent");
  CHECK_REFUSES(load(folder / "absent.json"), "cannot read", "absent.json");
}

TEST_CASE("a reader sees a whole graph while two threads save") {
  const Scratch folder;
  const fs::path path = folder / "model.json";
  save(filled(0), path);
  std::atomic<int> writing = 2;
  const auto keep_saving = [&](double value) {
    for (int i = 0; i < 20; ++i) save(filled(value + i), path);
    --writing;
  };
  std::thread first(keep_saving, 100), second(keep_saving, 200);
  while (writing > 0) CHECK_NOTHROW(load(path));
  first.join();
  second.join();
  CHECK(std::set<double>{119, 219}.contains(value_in(path)));
  CHECK(folder.names().size() == 2);
}

TEST_CASE("names may be in any script, and paths of any length") {
  const Scratch folder;
  const fs::path path = folder.path() / u8"données 模型 🙂" / u8"σ модель.json";
  fs::create_directory(path.parent_path());
  for (const double value : {1, 2}) save(filled(value), path);
  CHECK(value_in(path) == 2);
  CHECK(std::distance(fs::directory_iterator(path.parent_path()), {}) == 2);
  CHECK(contains(contents(path), "\"σ модель.json."));
  for (const fs::path& file : fs::directory_iterator(path.parent_path()))
    CHECK(file.filename().u8string().starts_with(u8"σ модель.json"));
  CHECK(utf8_path("σ модель.json") == path.filename());
  CHECK_REFUSES(load(path.parent_path() / u8"другой.json"), "模型 🙂", "другой.json");

  const fs::path deep = folder / std::string(120, 'a') / (std::string(150, 'b') + ".json");
  fs::create_directory(deep.parent_path());
  save(filled(3), deep);
  CHECK(value_in(deep) == 3);
}

TEST_CASE("npy: versions, orders and types") {
  const std::string six = bytes_of<float>({1, 2, 3, 4, 5, 6});
  for (const char version : {1, 2, 3}) {
    CHECK(near(read_npy(npy("'<f4'", "(2, 3)", six, false, version)), matrix<float>({{1, 2, 3}, {4, 5, 6}})));
  }
  CHECK(near(read_npy(npy("'<f4'", "(2L, 3L)", six, true)), matrix<float>({{1, 3, 5}, {2, 4, 6}})));
  CHECK(near(read_npy(npy("'<f8'", "()", bytes_of<double>({0.1}))), number(0.1), 0));
  CHECK(near(read_npy(npy("'<f4'", "(0, 3)", "")), zeros({0, 3})));
  CHECK(near(read_npy(npy("'>f4'", "(1,)", std::string("\x3F\xC0\0\0", 4))), tensor<float>({1.5})));
  CHECK(near(read_npy(npy("'>i2'", "(2,)", "\xFF\xFE\x01\x02")), tensor<std::int32_t>({-2, 258})));
  CHECK(near(read_npy(npy("'|i1'", "(1,)", "\xFF")), tensor<std::int32_t>({-1})));
  CHECK(near(read_npy(npy("'|u1'", "(1,)", "\xFF")), tensor<std::int32_t>({255})));
  CHECK(near(read_npy(npy("'<u4'", "(1,)", "\xFF\xFF\xFF\xFF")), tensor<std::int64_t>({4294967295})));
  CHECK(near(read_npy(npy("'|b1'", "(2,)", std::string("\0\2", 2))), tensor<bool>({false, true})));
  CHECK(read_npy(npy("'<f2'", "(4,)", bytes_of<std::uint16_t>({0xC100, 0x0001, 0x7BFF, 0x7C00}))).to_vector() ==
        Numbers{-2.5, 0x1p-24, 65504, INFINITY});
}

TEST_CASE("npy: bad files") {
  const std::string good = npy("'<f4'", "(2,)", bytes_of<float>({1, 2}));
  for (std::size_t size = 0; size < good.size(); ++size) CHECK_REFUSES(read_npy(good.substr(0, size)), "array.npy");
  CHECK_REFUSES(read_npy(good + "more"), "12 bytes follow");
  CHECK_REFUSES(read_npy("PK\3\4"), ".npz");
  CHECK_REFUSES(read_npy(npy("'<f4'", "()", "1234", false, 4)), "version 4");
  CHECK_REFUSES(read_npy(npy("'<c8'", "()", "12345678")), "<c8");
  CHECK_REFUSES(read_npy(npy("[('a', '<f4')]", "()", "1234")), "structured");
  CHECK_REFUSES(read_npy(npy("'<f4'", "(-1,)", "")), "shape");
  CHECK_REFUSES(read_npy(npy("'<f4'", "(4611686018427387904,)", "")), "0 bytes follow");
  CHECK_REFUSES(read_npy(npy("'<u8'", "()", std::string(8, '\xFF'))), "does not fit int64");
}
