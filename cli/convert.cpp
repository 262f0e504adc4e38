// spool import and spool export.
#include "command.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

constexpr Option kImported{"-o", "OUT.json", "Where to write the graph"};
constexpr Option kExported{"-o", "OUT.onnx", "Where to write the model; the extension gives the format"};

void import_model(const CommandLine& line) {
  if (line.operands().size() != 1) throw UsageError("import takes one ONNX file");
  if (line.value(kImported).empty()) throw UsageError("import needs -o OUT.json");
  write_graph(read_onnx(line.operands()[0]), line.value(kImported), {.single_file = line.has(kSingleFile)});
}

void export_graph(const CommandLine& line) {
  if (line.operands().size() != 1) throw UsageError("export takes one graph file");
  if (!names_onnx(line.value(kExported))) throw UsageError("export needs -o with a name that ends in .onnx");
  write_graph(read_graph(line.operands()[0]), line.value(kExported));
}

}  // namespace

Command import_command() {
  return {"import",
          "MODEL.onnx -o OUT.json",
          "Turn an ONNX model into a graph file",
          {kImported, kSingleFile},
          import_model};
}

Command export_command() {
  return {"export", "GRAPH -o OUT.onnx", "Write a graph as an ONNX model", {kExported}, export_graph};
}

}  // namespace spool::cli
