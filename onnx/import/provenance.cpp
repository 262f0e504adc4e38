#include "import/provenance.hpp"

#include <unordered_set>

#include "format/format.hpp"
#include "format/precheck.hpp"
#include "proto/fingerprint.hpp"

namespace spool::detail::onnx {
namespace {

Names names_in(Json list) {
  Names names;
  for (const Json name : list.elements()) names.push_back(name.string());
  return names;
}

std::size_t index_below(Json index, std::size_t count) {
  if (index.integer() < 0 || std::cmp_greater_equal(index.integer(), count))
    index.mismatch("an index that is in range");
  return index.integer();
}

// Finds the nodes that each entry of the record describes.
class RecordMatcher {
 public:
  explicit RecordMatcher(const GraphProto& graph) {
    for (const ValueProto& input : graph.inputs) values_.insert(input.name);
    for (const TensorProto& initializer : graph.initializers) values_.insert(initializer.name);
    for (const NodeProto& node : graph.nodes) {
      nodes_[node.name] = &node;
      values_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  /// The values of an entry's nodes, if those are as they were exported.
  std::optional<Names> values_of(Json entry) {
    std::vector<const NodeProto*> form;
    for (const std::string_view name : names_in(entry.at("onnx"))) {
      const auto found = nodes_.find(name);
      if (found == nodes_.end()) return {};
      form.push_back(found->second);
      if (form.back()->op != "Constant") nodes_.erase(found);  // Entries may share only constants.
    }
    for (const Json input : entry.at("inputs").elements()) {
      if (input.is_string() && !values_.contains(input.string())) return {};
    }
    Fingerprint fingerprint(form);
    if (fingerprint.digest != entry.at("digest").string()) return {};
    return std::move(fingerprint.values);
  }

 private:
  std::unordered_map<std::string_view, const NodeProto*> nodes_;
  std::unordered_set<std::string_view> values_;
};

Graph read_source(std::string_view json) {
  Graph graph = read_graph(json, [](const std::string&) -> NamedTensors { fail("a graph has a side file"); });
  if (!data_of(graph).parameters.empty()) fail("a graph has parameters");
  return graph;
}

}  // namespace

Provenance::Provenance(const ModelProto& model) {
  const auto entry = model.metadata.find(kProvenanceKey);
  if (entry == model.metadata.end()) return;
  try {
    read(document_.emplace(entry->second).root(), model.graph);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail(
        "cannot restore the derivatives that spool exported: {}. Export the graph again, or delete \"{}\" from the "
        "model's metadata to differentiate its ONNX nodes as they are",
        error.what(), kProvenanceKey);
  }
}

void Provenance::read(Json record, const GraphProto& graph) {
  check_version(record, "the record", kProvenanceVersion);
  weights = names_in(record.at("weights"));
  undecided = names_in(record.at("undecided"));
  has_halves = record.find("halves") && record.at("halves").flag();
  std::vector<Graph> graphs;
  for (const std::string_view json : names_in(record.at("graphs"))) graphs.push_back(read_source(json));

  RecordMatcher finder(graph);
  for (const Json entry : record.at("nodes").elements()) {
    const std::optional<Names> values = finder.values_of(entry);
    if (!values) {
      const Names form = names_in(entry.at("onnx"));
      if (entry.at("essential").flag()) {
        fail("node \"{}\" stood for a stopped gradient, a tie rule or a custom rule, and has since been changed",
             form.empty() ? "" : form.back());
      }
      skipped_any = true;
      continue;
    }
    const auto value = [&](Json which) {
      return which.is_string() ? which.string() : (*values)[index_below(which, values->size())];
    };
    Source source{graphs[index_below(entry.at("graph"), graphs.size())], {}};
    for (const Json input : entry.at("inputs").elements()) source.inputs.push_back(value(input));
    std::size_t count = 0;
    for (const Json output : entry.at("outputs").elements()) {
      if (output.kind() != JsonKind::null) results[value(output)] = {sources.size(), count};
      ++count;
    }
    const GraphData& data = data_of(source.graph);
    if (source.inputs.size() != data.inputs.size() || count != data.outputs.size())
      fail("a node does not fit its graph");
    sources.push_back(std::move(source));
  }
}

}  // namespace spool::detail::onnx
