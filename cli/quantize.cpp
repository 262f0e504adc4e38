// spool quantize.
#include <fmt/format.h>

#include <spool/ops.hpp>
#include <spool/quantize.hpp>

#include "command.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

constexpr Option kQuantized{"-o", "OUT", "Where to write the graph: OUT.json or OUT.onnx"};
constexpr Option kNarrowType{"--to", "TYPE", "int8 (default), uint8, float16 or bfloat16"};
constexpr Option kBlockSize{"--block", "N", "The weights that share a scale (default: 64), or 0 for a whole channel"};
constexpr Option kKeep{"--keep", "A,B", "Parameters to leave as they are, where * matches anything"};

QuantizeOptions quantize_options(const CommandLine& line) {
  QuantizeOptions options{.keep = line.items(kKeep)};
  if (line.has(kBlockSize)) options.block_size = parse_count(line.value(kBlockSize), "--block", 0, INT32_MAX);
  if (!line.has(kNarrowType)) return options;
  for (const DType type : {int8, uint8, float16, bfloat16}) {
    options.type = type;
    if (to_string(type) != line.value(kNarrowType)) continue;
    if (size_of(type) > 1 && line.has(kBlockSize)) throw UsageError("--block is for int8 and uint8");
    return options;
  }
  throw UsageError(
      fmt::format("--to is \"{}\", but must be int8, uint8, float16 or bfloat16", line.value(kNarrowType)));
}

double parameter_megabytes(const Graph& graph) {
  double bytes = 0;
  for (const auto& entry : graph.parameters())
    bytes += static_cast<double>(entry.second.value().size() * size_of(entry.second.dtype()));
  return bytes / 1e6;
}

std::string output_errors(const Graph& exact, const Graph& narrow, const std::vector<Tensor>& inputs) {
  const Vars arguments(inputs.begin(), inputs.end()), expected = exact(arguments), got = narrow(arguments);
  std::string lines = fmt::format("\n{:>9}  output\n", "error");
  for (std::size_t j = 0; j < expected.size(); ++j) {
    const Var before = cast(expected[j], float64), after = cast(got[j], float64);
    const double change =
        before.shape() == after.shape() ? norm(where(before == after, 0, after - before)).item() : NAN;
    const double size = norm(where(abs(before) < INFINITY, before, 0)).item();
    lines += fmt::format("{:8.3f}%  {}\n", change == 0 ? 0 : 100 * change / size, exact.outputs()[j].name);
  }
  return lines;
}

void quantize_graph(const CommandLine& line) {
  const GraphFiles files(line);
  if (line.path(kQuantized).empty()) throw UsageError("quantize needs -o OUT.json or -o OUT.onnx");
  const QuantizeOptions options = quantize_options(line);
  start_threads(line);
  const Graph graph = read_graph(files.graph);
  const Quantized narrow = quantize(graph, options);
  std::string lines = fmt::format("{:>9}  weight\n", "error");
  for (const auto& [name, error] : narrow.errors) lines += fmt::format("{:8.3f}%  {}\n", 100 * error, name);
  if (!files.inputs.empty())
    lines += output_errors(in_chosen_mode(graph, line), in_chosen_mode(narrow.graph, line),
                           load_inputs(graph, files.inputs));
  write_graph(narrow.graph, line.path(kQuantized), {.single_file = line.has(kSingleFile)});
  print(lines + fmt::format("\n{} weights are now {}. The parameters went from {:.1f} MB to {:.1f} MB, scales aside.\n",
                            narrow.errors.size(), to_string(options.type), parameter_megabytes(graph),
                            parameter_megabytes(narrow.graph)));
}

}  // namespace

Command quantize_command() {
  return {.name = "quantize",
          .operands = "GRAPH [NAME=FILE.npy ...] -o OUT",
          .help = "Store a graph's weights in 8 or 16 bits, and report the error",
          .options = {kQuantized, kNarrowType, kBlockSize, kKeep, kInputs, kSingleFile, kThreads},
          .run = quantize_graph};
}

}  // namespace spool::cli
