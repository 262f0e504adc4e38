#include "seeds.hpp"

#include <zlib.h>

#include "ops/table.hpp"
#include "scratch.hpp"
#include "serialization/scratch.hpp"

namespace spool::fuzz {
namespace {

using namespace std::string_literals;

// Indices and sizes are constants, so that they are valid, and so that a mutation can reach them.
Graph graph_of(const test::Row& row, DType dtype, bool names_sizes) {
  const Vars arguments = test::draw(row, dtype).vars;
  std::vector<Port> ports;
  for (const test::Input& input : row.inputs) {
    if (input.dtype || input.diagonal != 0) continue;
    ports.push_back({"x" + std::to_string(ports.size()), dtype});
    for (const std::int64_t size : input.shape)
      ports.back().shape.push_back(names_sizes && size == test::kN ? Size("n5") : Size(size));
  }
  const auto applied = [&](const Vars& given) {
    Vars all = arguments;
    for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
      if (row.inputs[i].diagonal != 0) all[i] = parameter(all[i].value());
      if (row.inputs[i].diagonal == 0 && !row.inputs[i].dtype) all[i] = given[next++];
    }
    return row.f(all);
  };
  return trace(applied, ports);
}

NamedTensors tensors_of_every_type() {
  return {{"a", matrix<float>({{1, 2}, {3, 4}})},
          {"b", scalar(0.5)},
          {"c", tensor<std::int32_t>({1, -2})},
          {"d", zeros({0, 3}, int64)},
          {"é", tensor<bool>({true, false})}};
}

std::string gzipped(const std::string& bytes) {
  gzFile file = gzopen(scratch_path("seed.gz").string().c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return contents_of(scratch_path("seed.gz"));
}

std::string as_utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char letter : ascii) bytes += {letter, '\0'};
  return bytes;
}

Seeds npy_seeds() {
  Seeds seeds{project_file("tests/serialization/fixtures/numpy_matrix.npy")};
  for (const char* type : {"'<f2'", "'>f4'", "'<f8'", "'|i1'", "'>u2'", "'<u4'", "'>i8'", "'<u8'", "'|b1'"}) {
    const auto version = static_cast<char>(1 + seeds.size() % 3);
    seeds.push_back(testing::npy(type, "(2, 1, 3)", std::string(6 * (type[3] - '0'), '\0'), version == 2, version));
  }
  seeds.push_back(testing::npy("'<f4'", "(4611686018427387, 0)", "", true));
  return seeds;
}

Seeds written_graphs() {
  return {testing::kExample, project_file("examples/c_interface/decay.json"),
          project_file("examples/continue_training.json"), project_file("tests/training/fixtures/dropout.json"),
          project_file("fuzz/seeds/every_type.json")};
}

}  // namespace

std::vector<Graph> table_graphs() {
  std::vector<Graph> graphs;
  for (const test::Row& row : test::table()) {
    const detail::TypeSet types = test::definition_of(row).types;
    const DType preferred = graphs.size() % 3 == 0 ? float64 : float32;
    const DType dtype = types.has(preferred) ? preferred : types.has(int64) ? int64 : boolean;
    graphs.push_back(graph_of(row, dtype, graphs.size() % 2 == 0));
  }
  return graphs;
}

Seeds graph_seeds() {
  Seeds seeds = written_graphs();
  for (const Graph& graph : table_graphs()) seeds.push_back(to_json(graph));
  return seeds;
}

Seeds graph_file_seeds() {
  Seeds seeds = graph_seeds();
  seeds.push_back(as_utf16(testing::kExample));
  seeds.push_back("\xEF\xBB\xBF// A comment.\r\n/* Another. */" + testing::kExample);
  save_tensors(tensors_of_every_type(), scratch_path("seed.safetensors"));
  seeds.push_back(R"({"format": "spool-graph", "version": 1, "tensor_file": "weights.safetensors", "inputs": [],
      "parameters": [{"name": "a", "dtype": "float32", "shape": [2, 2], "tensor": "a"}],
      "constants": [{"name": "c", "dtype": "int32", "shape": [2], "tensor": "c"}], "nodes": [], "outputs": ["a", "c"]})" +
                  std::string(kSideFileMark) + contents_of(scratch_path("seed.safetensors")));
  return seeds;
}

Seeds input_seeds() {
  const std::string lists =
      R"({"x": [[1, 2.5e0], [NaN, "-Infinity"]], "y": 0.1, "i": [3.0, -4], "j": [], "b": [true]})";
  Seeds seeds = npy_seeds();
  seeds.insert(seeds.end(),
               {lists, as_utf16(lists),
                R"({"x": {"dtype": "float32", "shape": [1, 2], "data": [1, -0.0]}, /* A comment. */ "\u0079": Infinity,
              "i": {"shape": [1], "data": [7]}, "j": [9223372036854775807], "b": [false]})"});
  return seeds;
}

TrainOptions checkpoint_options() { return {.standard_loss = StandardLoss::mean_squared_error, .batch = 2}; }

NamedTensors checkpoint_data() {
  return {{"x", matrix<double>({{1, 2}, {0, -1}, {3, 1}})}, {"target", tensor<double>({1, 2, 3})}};
}

Seeds checkpoint_seeds() {
  Seeds seeds;
  Trainer trainer(from_json(project_file("tests/training/fixtures/dropout.json")), checkpoint_options());
  for (const int steps : {0, 1, 4}) {
    trainer.train(checkpoint_data(), checkpoint_data(),
                  {.cancelled = [left = steps]() mutable { return left-- == 0; }});
    trainer.save_checkpoint(scratch_path("seed.json"));
    seeds.push_back(contents_of(scratch_path("seed.json")));
  }
  return seeds;
}

Seeds csv_seeds() {
  return {project_file("examples/ode_calibration/synthetic.csv"),
          "\xEF\xBB\xBFsep=;\r\nZeit;Wert\r\n0,5;1.234,5\r\n;\r\n1;NA\r\n",
          "A title\n\nt\t\"y \"\"1\"\"\"\tnote\n1\t-2e3\t\"two\nlines\"\n2\tinf\t\n",
          "# A comment\nx y\n1 2\n3 4\n",
          "flag,count\rtrue,9223372036854775807\rfalse,-1\r",
          as_utf16("a,b\n1,2\n")};
}

Seeds named_tensor_seeds() {
  Seeds seeds;
  for (const char* name : {"numpy_deflated.npz", "numpy_stored.npz", "torch.safetensors"})
    seeds.push_back(project_file("tests/serialization/fixtures/"s + name));
  for (const char* name : {"seed.npz", "seed.safetensors"}) {
    save_tensors(tensors_of_every_type(), scratch_path(name));
    seeds.push_back(contents_of(scratch_path(name)));
  }
  return seeds;
}

Seeds idx_seeds() {
  const std::string bytes = "\0\0\x08\2\0\0\0\2\0\0\0\3uvwxyz"s, floats = "\0\0\x0D\1\0\0\0\1\x3F\x80\0\0"s;
  return {bytes, floats, gzipped(bytes), gzipped(floats.substr(0, 6)) + gzipped(floats.substr(6))};
}

}  // namespace spool::fuzz
