// spool import and spool export.
#include <spool/c_export.hpp>

#include "command.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

constexpr Option kImported{"-o", "OUT.json", "Where to write the graph"};
constexpr Option kExported{"-o", "OUT", "Where to write: OUT.onnx for ONNX, or OUT.c for C and its header OUT.h"};
constexpr Option kPrefix{"--prefix", "NAME", "For C, what starts every symbol (default: from the file's name)"};

void import_model(const CommandLine& line) {
  if (line.operands().size() != 1) throw UsageError("import takes one ONNX file");
  if (line.path(kImported).empty()) throw UsageError("import needs -o OUT.json");
  write_graph(read_onnx(line.graph_path()), line.path(kImported), {.single_file = line.has(kSingleFile)});
}

void export_c(const CommandLine& line) {
  const GraphFiles files(line);
  CExportOptions options{.prefix = line.value(kPrefix), .sizes = sizes_in(line, files)};
  const Graph graph = in_chosen_mode(read_graph(files.graph), line);
  if (!files.inputs.empty()) options.examples = load_inputs(graph, files.inputs);
  save_c(graph, line.path(kExported), options);
}

void export_graph(const CommandLine& line) {
  if (line.path(kExported).extension() == ".c") return export_c(line);
  if (!names_onnx(line.path(kExported))) throw UsageError("export needs -o with a name that ends in .onnx or .c");
  if (line.operands().size() != 1) throw UsageError("export to ONNX takes one graph file");
  if (line.has(kSizes) || line.has(kInputs) || line.has(kPrefix))
    throw UsageError("--sizes, --inputs and --prefix are for export to C");
  write_graph(in_chosen_mode(read_graph(line.graph_path()), line), line.path(kExported));
}

}  // namespace

Command import_command() {
  return {.name = "import",
          .operands = "MODEL.onnx -o OUT.json",
          .help = "Turn an ONNX model into a graph file",
          .options = {kImported, kSingleFile},
          .run = import_model};
}

Command export_command() {
  return {.name = "export",
          .operands = "GRAPH [NAME=FILE.npy ...] -o OUT",
          .help = "Write a graph as an ONNX model, or as plain C",
          .options = {kExported, kSizes, kInputs, kPrefix, kTrainingMode},
          .run = export_graph};
}

}  // namespace spool::cli
