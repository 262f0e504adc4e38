#include "targets.hpp"

#include <atomic>
#include <spool/allocator.hpp>
#include <spool/data.hpp>
#include <spool/file_limits.hpp>
#include <spool/onnx.hpp>
#include <spool/trainer.hpp>

#include "exercise.hpp"
#include "mutators.hpp"
#include "scratch.hpp"
#include "seeds.hpp"
#include "tensors/conversion.hpp"

namespace spool::fuzz {
namespace {

constexpr std::size_t kMaxTensorBytes = 1 << 20;
constexpr std::size_t kMaxBytesInAll = 16 << 20;

std::atomic<std::size_t> bytes_in_use = 0;

void* allocate_little(void*, std::size_t bytes, std::size_t alignment) {
  if (bytes > kMaxTensorBytes || bytes_in_use + bytes > kMaxBytesInAll) return nullptr;
  bytes_in_use += bytes;
  return ::operator new(bytes, std::align_val_t(alignment));
}

void give_back(void*, void* memory, std::size_t bytes, std::size_t alignment) {
  bytes_in_use -= bytes;
  ::operator delete(memory, std::align_val_t(alignment));
}

// Makes the sanitizer look at every element.
void touch(const Tensor& tensor) { tensor.clone(); }

void read_graph_files(std::string_view bytes) {
  const std::size_t mark = bytes.find(kSideFileMark);
  const std::string_view json = bytes.substr(0, mark);
  if (mark != std::string_view::npos) {
    const std::string_view side_file = bytes.substr(mark + kSideFileMark.size());
    scratch_file("weights.safetensors", side_file);
    from_json(json, side_file);
  }
  const Graph graph = load(scratch_file("graph.json", json));
  check_round_trip(graph);
  summary(graph);
  to_dot(graph);
}

// The program takes its inputs as JSON or as NumPy arrays.
void read_input_values(std::string_view bytes) {
  static const Graph graph = from_json(project_file("fuzz/seeds/every_type.json"));
  const std::filesystem::path path = scratch_file("inputs", bytes);
  if (bytes.starts_with('\x93')) {
    const Tensor array = load_npy(path);
    touch(detail::adapted(array, is_float(array.dtype()) ? float32 : int32));
  } else {
    for (const Tensor& input : load_inputs(graph, {.json = {path}})) touch(input);
  }
}

void resume_training(std::string_view bytes) {
  static const std::string model = project_file("tests/training/fixtures/dropout.json");
  Trainer trainer(from_json(model), checkpoint_options());
  trainer.resume(scratch_file("checkpoint.json", bytes));
  trainer.train(checkpoint_data(), checkpoint_data(), {.cancelled = [steps = 2]() mutable { return steps-- == 0; }});
}

void read_csv_columns(std::string_view bytes) {
  const Table table = Table::load(scratch_file("table.csv", bytes));
  if (table.rows() > 0) table.line_of(table.rows() - 1);
  std::vector<std::string> names = table.names();
  names.resize(std::min<std::size_t>(names.size(), 4));
  for (const std::string& name : names) {
    for (const DType dtype : {float64, float32, int32, int64, boolean}) {
      try {
        if (table.column(name, dtype, Missing::nan).size() != table.rows())
          throw Finding("a column has another length");
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): other columns and types may still be read
      }
    }
  }
}

void read_named_tensors(std::string_view bytes) {
  for (const auto& named : load_tensors(scratch_file("tensors", bytes))) touch(named.second);
}

void read_idx_array(std::string_view bytes) { touch(load_idx(scratch_file("array.idx", bytes))); }

void read_onnx_model(std::string_view bytes) {
  const Graph graph = from_onnx(bytes, {.external_data = {{"weights", "sixteen bytes..."}}});
  check_round_trip(graph);
  check_inference(graph);
}

void load_compile_run(std::string_view bytes) { check_everything(from_json(bytes)); }

constexpr Target kTargets[] = {
    {"graph", read_graph_files, graph_file_seeds, mutate_json},
    {"inputs", read_input_values, input_seeds, mutate_json},
    {"checkpoint", resume_training, checkpoint_seeds, mutate_json},
    {"csv", read_csv_columns, csv_seeds},
    {"tensors", read_named_tensors, named_tensor_seeds},
    {"idx", read_idx_array, idx_seeds},
    {"onnx", read_onnx_model, onnx_seeds, mutate_protobuf},
    {"run", load_compile_run, graph_seeds, mutate_graph, cross_graphs},
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

Confinement::Confinement() {
  set_file_limits({.nesting = 32, .rank = 16, .nodes = 1000, .memory = kMaxTensorBytes});
  set_allocator({allocate_little, give_back});
}

Confinement::~Confinement() {
  set_allocator({});
  set_file_limits({});
}

}  // namespace spool::fuzz
