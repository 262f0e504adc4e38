#include <set>
#include <spool/file_limits.hpp>

#include "dispatch/parameters.hpp"
#include "format/attribute_text.hpp"
#include "format/format.hpp"
#include "json/writing.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {
namespace {

// A name for each size of the inputs that is not fixed. Those of a subgraph may have none yet.
std::unordered_map<Dim, std::string> size_names_of(const GraphData& graph) {
  std::unordered_map<Dim, std::string> names = graph.size_names;
  std::set<std::string> taken;
  for (const auto& entry : names) taken.insert(entry.second);
  int made_up = 0;
  for (const ValueId input : graph.inputs) {
    for (const Dim dim : graph.type(input).shape()) {
      while (!is_known(dim) && !names.contains(dim)) {
        const std::string name = text("size{}", made_up++);
        if (!taken.contains(name)) names[dim] = name;
      }
    }
  }
  return names;
}

// Writes the members of a graph's object, with a line for each input, tensor and node.
class Writer {
 public:
  /// Large tensors go to `side`, if there is one. `depth` counts the lists and objects around the members.
  Writer(const GraphData& graph, std::string& out, NamedTensors* side, std::size_t depth)
      : graph_(graph), out_(out), side_(side), depth_(depth) {}

  void write() {
    const auto size_names = size_names_of(graph_);
    write_section("inputs", graph_.inputs, [&](ValueId id) { write_input(id, size_names); });
    if (!graph_.parameters.empty()) {
      write_section("parameters", graph_.parameters, [&](const Parameter& parameter) {
        write_tensor(parameter.value, parameter.var);
        if (is_undecided(parameter.var)) out_ += ", \"undecided\": true";
      });
    }
    if (!graph_.constants.empty()) {
      write_section("constants", graph_.constants, [&](ValueId id) { write_tensor(id, graph_.type(id)); });
    }
    write_section("nodes", graph_.nodes, [&](const Node& node) { write_node(node); });
    write_updates();
    new_line(0) += "\"outputs\": ";
    write_names(graph_.outputs);
  }

 private:
  std::string& new_line(std::size_t further) { return out_.append(1, '\n').append(depth_ + 1 + further, ' '); }
  const std::string& name(ValueId id) const { return graph_.values[id].name; }

  template <class Ids>
  void write_names(const Ids& ids) {
    append_list(out_, ids, [&](ValueId id) { append_json(out_, name(id)); });
  }

  template <class Items, class Write>
  void write_section(std::string_view key, const Items& items, const Write& write_members) {
    append_json(new_line(0), key);
    out_ += ": [";
    for (const auto& item : items) {
      new_line(2) += '{';
      write_members(item);
      out_ += &item == &items.back() ? "}" : "},";
    }
    (items.empty() ? out_ : new_line(0)) += "],";
  }

  void write_input(ValueId id, const std::unordered_map<Dim, std::string>& size_names) {
    out_ += text(R"("name": {}, "dtype": "{}", "shape": )", json_of(name(id)), graph_.type(id).dtype());
    append_list(out_, graph_.type(id).shape(),
                [&](Dim dim) { out_ += is_known(dim) ? json_of(dim) : json_of(size_names.at(dim)); });
  }

  void write_tensor(ValueId id, const Var& value) {
    const Tensor& tensor = tensor_of(value);
    append_json(out_ += "\"name\": ", name(id));
    append_type(out_ += ", ", tensor);
    if (side_ && tensor.size() > kMaxInlineElements) {
      // Each subgraph has names of its own, but the side file serves them all.
      std::string key = name(id);
      for (int copy = 2; key == kSafetensorsMetadata || side_->contains(key); ++copy)
        key = text("{}_{}", name(id), copy);
      side_->emplace(key, cell_of(value) ? stored_form(value) : tensor);
      append_json(out_ += ", \"tensor\": ", key);
    } else {
      append_elements(out_ += ", \"data\": [", tensor.to(Device()).contiguous(), 0, tensor.size());
      out_ += ']';
    }
  }

  void write_node(const Node& node) {
    append_json(out_ += "\"op\": ", node.op->name);
    out_ += ", \"inputs\": ";
    write_names(node.inputs);
    out_ += ", \"outputs\": ";
    write_names(axis_range(node.first_output, node.first_output + node.outputs));
    const std::span<const Attr> attrs = node.attrs.items();
    for (const Attr& attr : attrs) {
      append_json(out_ += &attr == &attrs.front() ? ", \"attrs\": {" : ", ", attr.name);
      out_ += ": ";
      if (const auto* subgraph = std::get_if<Subgraph>(&attr.value)) {
        write_subgraph(**subgraph);
      } else {
        out_ += attribute_text(attr.value);
      }
    }
    if (!attrs.empty()) out_ += '}';
  }

  void write_subgraph(GraphData subgraph) {
    // A subgraph adds four levels of JSON: the list of nodes, a node, its attributes and the subgraph. Its own contents
    // need up to four more.
    constexpr std::size_t kLevels = 4;
    // Refuses to write a file that could not be loaded under the default limits.
    if (std::cmp_greater(depth_ + 2 * kLevels, FileLimits().nesting))
      fail("the graph's subgraphs are nested too deeply to save");
    assign_names(subgraph);
    out_ += '{';
    Writer(subgraph, out_, side_, depth_ + kLevels).write();
    new_line(2) += '}';
  }

  void write_updates() {
    std::vector<std::string> updates;
    for (const Parameter& parameter : graph_.parameters) {
      if (parameter.update == parameter.value) continue;
      updates.push_back(json_of(name(parameter.value)) + ": " + json_of(name(parameter.update)));
    }
    if (!updates.empty()) new_line(0) += "\"updates\": {" + join(updates) + "},";
  }

  const GraphData& graph_;
  std::string& out_;
  NamedTensors* side_;
  std::size_t depth_;
};

}  // namespace

std::string write_graph(const GraphData& graph, const NameSideFile& name_side_file) {
  std::string out;
  NamedTensors side;
  Writer(graph, out, name_side_file ? &side : nullptr, 1).write();
  out += "\n}\n";

  std::string head = text("{{\n  \"format\": \"{}\",\n  \"version\": {},", kFormatName, kFormatVersion);
  if (!graph.metadata.empty()) head += text("\n  \"metadata\": {},", graph.metadata);
  if (!side.empty()) head += text("\n  \"tensor_file\": {},", json_of(name_side_file(side)));
  out.insert(0, head);
  return out;
}

}  // namespace spool::detail
