#include <spool/io.hpp>

#include "format/attribute_text.hpp"
#include "graph/graph_data.hpp"

namespace spool {

using namespace detail;

namespace {

// Lines as one label. Graphviz reads escapes and HTML entities even inside quotes.
std::string label(const std::vector<std::string>& lines) {
  std::string quoted = "label=\"";
  for (const char c : join(lines, "\n")) {
    switch (c) {
      case '"': quoted += "\\\""; break;
      case '\\': quoted += "\\\\"; break;
      case '&': quoted += "&amp;"; break;
      case '\n': quoted += "\\n"; break;
      default: quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return quoted + '"';
}

}  // namespace

std::string to_dot(const Graph& graph) {
  const GraphData& data = data_of(graph);
  std::string dot =
      "digraph spool {\n  node [fontname=\"Helvetica\"];\n  edge [fontname=\"Helvetica\", fontsize=10];\n";
  // For each value, the vertex that it comes from. Names appear only in labels.
  std::vector<std::string> vertices(data.values.size());
  std::vector<bool> is_source(data.values.size());
  const auto value_label = [&](ValueId id) { return label({data.values[id].name, describe(port_of(data, id))}); };
  const auto add_source = [&](ValueId id, std::string_view style) {
    vertices[id] = text("v{}", id);
    is_source[id] = true;
    dot += text("  {} [{}, {}];\n", vertices[id], value_label(id), style);
  };
  for (const ValueId id : data.inputs) add_source(id, "style=filled, fillcolor=lightblue");
  for (const Parameter& parameter : data.parameters) add_source(parameter.value, "style=filled, fillcolor=wheat");
  for (const ValueId id : data.constants) add_source(id, "style=filled, fillcolor=gray92");

  for (std::size_t n = 0; n < data.nodes.size(); ++n) {
    const Node& node = data.nodes[n];
    std::vector<std::string> lines = describe_each(node.attrs);
    lines.insert(lines.begin(), node.op->name);
    dot += text("  n{} [{}, shape=box];\n", n, label(lines));
    for (const ValueId id : node.inputs) {
      dot += text("  {} -> n{}{};\n", vertices[id], n, is_source[id] ? "" : text(" [{}]", value_label(id)));
    }
    std::fill_n(vertices.begin() + node.first_output, node.outputs, text("n{}", n));
  }

  for (const ValueId id : data.outputs) {
    dot +=
        text("  o{0} [{1}, style=filled, fillcolor=palegreen];\n  {2} -> o{0};\n", id, value_label(id), vertices[id]);
  }
  for (const Parameter& parameter : data.parameters) {
    if (parameter.update == parameter.value) continue;
    dot += text("  {} -> v{} [style=dashed, constraint=false];\n", vertices[parameter.update], parameter.value);
  }
  return dot + "}\n";
}

}  // namespace spool
