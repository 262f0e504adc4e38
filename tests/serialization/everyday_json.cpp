// Graph files, inputs files and checkpoints, as people save them and as version 1 wrote them.
#ifdef SPOOL_PROGRAM

#include "shell.hpp"

namespace spool::testing::everyday_json {

const fs::path kKept = SPOOL_FIXTURES;

std::string utf16(const std::u16string& units, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : u'\uFEFF' + units) {
    const auto low = static_cast<char>(unit), high = static_cast<char>(unit >> 8);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

// The same ASCII text from other editors and shells.
std::vector<std::string> savings_of(const std::string& text) {
  std::string windows;
  for (const char c : "// A note\n" + text) windows += c == '\n' ? "\r\n" : std::string(1, c);
  const std::u16string units(windows.begin(), windows.end());
  return {windows, "\xEF\xBB\xBF" + windows, utf16(units), utf16(units, true)};
}

TEST_CASE_FIXTURE(Scratch, "results that are saved as JSON load as inputs, exactly") {
  const Tensor x = noise(1, {2000, 3}).value().cast(float32);
  std::string json;
  write_results({{"x", x}}, [&](std::string_view piece) { json += piece; });
  const fs::path file = *this / "results.json";
  check_can_save(file);
  CHECK(names().empty());
  save_bytes(json, file);
  CHECK(near(load_inputs(from_json(kExample), {.json = {file}}).at(0), x, 0));
}

TEST_CASE_FIXTURE(Shell, "a graph reads the same by path, stream and string, however it was saved") {
  for (const std::string& bytes : savings_of(example_with("[3]", "[3.0]"))) {
    std::istringstream stream(bytes);
    CHECK(to_json(from_json(bytes)) == kExample);
    CHECK(to_json(from_json(read_stream(stream))) == kExample);
    CHECK(to_json(load(write("saved.json", bytes))) == kExample);
  }
  std::u16string units(kExample.begin(), kExample.end());
  // The first of these has a quote for its high byte.
  units.replace(units.find(u"batch"), 5, u"∑/строк行𝑛");
  CHECK(to_json(from_json(utf16(units))) == example_with("batch", "∑/строк行𝑛"));
  CHECK_REFUSES(from_json(utf16(units).substr(2)), "UTF-16 with no byte order mark");
  CHECK_REFUSES(from_json(utf16(units).substr(0, 101)), "damaged");
}

TEST_CASE_FIXTURE(Shell, "inputs read the same however they were saved, and from standard input") {
  const std::string expected = output("run graph.json --inputs inputs.json");
  for (const std::string& bytes : savings_of(contents(path() / "inputs.json"))) {
    write("saved.json", bytes);
    CHECK(output("run graph.json --inputs saved.json") == expected);
  }
  write("x.npy", npy("'<f8'", "(2, 3)", bytes_of<double>({1, -2, 1, 0, 2, 3})));
  CHECK(output("run graph.json --inputs - <inputs.json") == expected);
  CHECK(output("run graph.json x=- <x.npy") == expected);
  CHECK(output("run - --inputs inputs.json <graph.json") == expected);
  REQUIRE(std::system(fmt::format("cd '{}' && cat graph.json | '{}' run /dev/stdin x=x.npy >piped", path().string(),
                                  SPOOL_PROGRAM)
                          .c_str()) == 0);
  CHECK(contents(path() / "piped") == expected);
  check_fails("run - --inputs - <graph.json", 2, "only one file");
}

TEST_CASE_FIXTURE(Shell, "an array of whole numbers feeds an integer input, whatever its type") {
  save(trace([](const Var& i) { return i + 1; }, {{"i", int64, {2}}}), path() / "next.json");
  for (const std::string& array :
       {npy("'<f8'", "(2,)", bytes_of<double>({3, 200})), npy("'|u1'", "(2,)", bytes_of<std::uint8_t>({3, 200}))}) {
    write("i.npy", array);
    CHECK((json("run next.json i=i.npy")["output"]["data"].get<Numbers>() == Numbers{4, 201}));
  }
  for (const double bad : {2.5, 1e17, std::nan("")}) {
    write("i.npy", npy("'<f8'", "(2,)", bytes_of<double>({3, bad})));
    check_fails("run next.json i=i.npy", 1, "input \"i\": i.npy: ");
  }
}

TEST_CASE_FIXTURE(Shell, "a bad inputs file is refused with its name and the place") {
  for (const auto& [inputs, phrase] : std::map<std::string, std::string>{
           {"[1, 2, 3]", "bad.json: expected an object with a value for each input's name"},
           {R"({"x": [[1, 2]]})", "bad.json: input \"x\" must be float32[batch, 3]"},
           {R"({"x": [[[1], [2]], [[3], []]]})", "bad.json: input \"x\": [1][1]: the lists along axis 2 differ"},
           {R"({"x": [[1, 2, 3], 4]})", "[1]: expected a list, but got 4"},
           {R"({"x": {"shape": [1, 3], "date": []}})", "did you mean \"data\""},
           {"{\"x\": 1,\n\"x\": 2\n}", "bad.json: line 2: an object has the key \"x\" twice"},
           {"{\"x\":\n1e999\n}", "bad.json: line 2: number overflow"},
           {R"({"x": [1, 2, ]})", "no comma after the last item"},
           {R"({"x": [1, 2)", "cut short"},
           {"{\"x\": " + std::string(65, '[') + std::string(65, ']') + "}", "64 axes"}}) {
    write("bad.json", inputs);
    check_fails("run graph.json --inputs bad.json", 1, phrase);
  }
}

TEST_CASE_FIXTURE(Shell, "--limit changes a limit, for every command that reads files") {
  check_fails("show graph.json --limit nodes=2", 1, "2 nodes");
  check_fails("show graph.json --limit rank=9,memory=1k", 1, "1024 bytes");
  CHECK(output("show graph.json --limit nodes=3 --limit=memory=2GiB") == output("show graph.json"));
  check_fails("show graph.json --limit node=3", 2, "did you mean \"nodes\"");
  for (const std::string amount : {"0", "-1", "1.5G", "G", "2X", "9999999999T", "99999999999999999999"}) {
    check_fails("show graph.json --limit memory=" + amount, 2, "whole number");
  }
  for (const std::string command : {"run", "grad", "train", "fit", "import", "export", "bench", "show"}) {
    CHECK(contains(output(command + " --help"), "--limit"));
  }
}

TEST_CASE("a version 1 file with every operator opens whole, and gives the results that it gave") {
  const Graph graph = load(kKept / "version1_operators.json");
  CHECK((to_json(graph) == contents(kKept / "version1_operators.json")));
  const auto expected = nlohmann::json::parse(contents(kKept / "version1_operators.results.json"));
  const Vars results = graph(Vars());
  const std::vector<Port> ports = graph.outputs();
  REQUIRE(results.size() == expected.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    INFO(ports[i].name);
    const nlohmann::json& then = expected.at(ports[i].name);
    CHECK((then.at("dtype") == std::string(to_string(results[i].dtype()))));
    REQUIRE((then.at("shape") == std::vector<std::int64_t>(results[i].shape().begin(), results[i].shape().end())));
    const Numbers now = results[i].to_vector();
    for (std::size_t k = 0; k < now.size(); ++k) {
      const nlohmann::json& value = then.at("data").at(k);
      CHECK(now[k] == doctest::Approx(value.is_boolean() ? value.get<bool>() : value.get<double>()).epsilon(1e-6));
    }
  }
}

TEST_CASE_FIXTURE(Shell, "a version 1 checkpoint with a side file resumes, however it was saved") {
  std::string zeros = "0";
  for (int i = 0; i < 1024; ++i) zeros += ", 0";
  write("lookup.json", R"({"format": "spool-graph", "version": 1,
    "inputs": [{"name": "row", "dtype": "int64", "shape": ["batch"]}],
    "parameters": [{"name": "table", "dtype": "float32", "shape": [1025], "data": [)" +
                           zeros + R"(]}],
    "nodes": [{"op": "Gather", "inputs": ["table", "row"], "outputs": ["y"]}], "outputs": ["y"]})");
  write("lookup.csv", "row,target\n0,1\n1024,-2\n7,0.5\n0,3\n");
  const std::string train =
      "train lookup.json --data lookup.csv --standard-loss mse --rate 0.1 --batch 2 --epochs 4 --quiet -o out.json";
  const auto trained = [&](const std::string& more) {
    output(train + more);
    return load(path() / "out.json").parameter("table").value();
  };
  const Tensor unbroken = trained("");

  const std::string checkpoint = contents(kKept / "version1_checkpoint.json");
  const std::string side = nlohmann::json::parse(checkpoint).at("tensor_file");
  write(side, contents(kKept / side));
  for (const std::string& bytes : savings_of(replaced(checkpoint, "\"step\": 4,", R"("step": 4.0, "note": "mine",)"))) {
    write("kept.json", bytes);
    CHECK(sum(abs(Var(trained(" --resume --checkpoint kept.json")) - unbroken)).item() < 1e-5);
  }
  write("kept.json", replaced(checkpoint, "\"loss_sum\"", "\"los_sum\""));
  check_fails(train + " --resume --checkpoint kept.json", 1, "did you mean \"loss_sum\"");
  write("kept.json", replaced(checkpoint, "[{\"step\"", "[{\"stop\""));
  check_fails(train + " --resume --checkpoint kept.json", 1, "kept.json: \"history\": epoch 1: unknown field");
}

}  // namespace spool::testing::everyday_json

#endif
