#include <spool/io.hpp>

#include "format/attribute_text.hpp"
#include "graph/graph_data.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr std::size_t kMaxNodesListed = 1000;

using Rows = std::vector<std::pair<std::string, std::string>>;

// A heading and two columns, or nothing if there are no rows.
std::string section(const std::string& heading, const Rows& rows) {
  constexpr std::size_t kMaxWidth = 48;
  if (rows.empty()) return {};
  std::size_t width = 0;
  for (const auto& row : rows) width = std::max(width, row.first.size() > kMaxWidth ? 0 : row.first.size());
  std::string out = heading + '\n';
  for (const auto& [left, right] : rows) {
    std::string line = text("  {}{}  {}", left, std::string(width - std::min(width, left.size()), ' '), right);
    // A name from a file must not move the terminal's cursor.
    std::replace_if(
        line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, '?');
    out += line + '\n';
  }
  return out;
}

// For example "1,024 values".
std::string counted(std::int64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (std::ptrdiff_t at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, 1, ',');
  return text("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

Rows value_rows(const GraphData& graph, const std::vector<ValueId>& ids) {
  Rows rows;
  for (const ValueId id : ids) rows.emplace_back(graph.values[id].name, describe(port_of(graph, id)));
  return rows;
}

std::string tensor_section(const GraphData& graph, std::string_view heading, const std::vector<ValueId>& ids) {
  Rows rows = value_rows(graph, ids);
  std::int64_t total = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    total += graph.type(ids[i]).size();
    rows[i].second += ", " + counted(graph.type(ids[i]).size(), "value");
  }
  return section(text("{}: {} in {}", heading, counted(total, "value"), counted(std::ssize(ids), "tensor")), rows);
}

Rows::value_type node_row(const GraphData& graph, const Node& node) {
  std::vector<std::string> outputs;
  std::vector<std::string> types;
  for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
    outputs.push_back(graph.values[id].name);
    types.push_back(describe(port_of(graph, id)));
  }
  std::vector<std::string> arguments;
  for (const ValueId id : node.inputs) arguments.push_back(graph.values[id].name);
  for (std::string& attribute : describe_each(node.attrs)) arguments.push_back(std::move(attribute));
  return {text("{} = {}({})", join(outputs), node.op->name, join(arguments)), join(types)};
}

std::string node_section(const GraphData& graph) {
  Rows rows;
  for (std::size_t n = 0; n < std::min(graph.nodes.size(), kMaxNodesListed); ++n) {
    rows.push_back(node_row(graph, graph.nodes[n]));
  }
  const std::int64_t left_out = std::ssize(graph.nodes) - std::ssize(rows);
  return section("Nodes: " + counted(std::ssize(graph.nodes), "operator"), rows) +
         (left_out == 0 ? "" : text("  and {}\n", counted(left_out, "further node")));
}

}  // namespace

std::string summary(const Graph& graph) {
  const GraphData& data = data_of(graph);
  std::vector<ValueId> parameters;
  Rows updates, undecided;
  for (const Parameter& parameter : data.parameters) {
    parameters.push_back(parameter.value);
    if (is_undecided(parameter.var)) undecided.emplace_back(data.values[parameter.value].name, "a weight or a buffer");
    if (parameter.update == parameter.value) continue;
    updates.emplace_back(data.values[parameter.value].name, "becomes " + data.values[parameter.update].name);
  }
  return section("Inputs", value_rows(data, data.inputs)) + tensor_section(data, "Parameters", parameters) +
         section("Undecided parameters", undecided) + tensor_section(data, "Constants", data.constants) +
         node_section(data) + section("Updates", updates) + section("Outputs", value_rows(data, data.outputs)) +
         (data.metadata.empty() ? "" : text("Metadata\n  {}\n", data.metadata));
}

}  // namespace spool
