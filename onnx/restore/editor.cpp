#include "restore/editor.hpp"

#include <algorithm>

#include "proto/tensors.hpp"
#include "tensor/elements.hpp"
#include "text/error_context.hpp"

namespace spool::detail::onnx {

ModelEditor::ModelEditor(ModelProto& model, ExternalFiles& files) : model_(model), files_(files) {
  note_names(model.graph);
  for (std::size_t i = 0; i < graph().initializers.size(); ++i) {
    const TensorProto& tensor = graph().initializers[i];
    if (is_supported(tensor.type) && is_float(dtype_for(tensor.type))) positions_.emplace(tensor.name, i);
  }
  for (NodeProto& node : graph().nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) readers_[node.inputs[i]].push_back({&node, i});
  }
}

void ModelEditor::note_names(const GraphProto& graph) {
  for (const TensorProto& tensor : graph.initializers) taken_.insert(tensor.name);
  for (const ValueProto& input : graph.inputs) taken_.insert(input.name);
  for (const ValueProto& output : graph.outputs) ++reads_[output.name];
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view input : node.inputs) ++reads_[input];
    taken_.insert(node.outputs.begin(), node.outputs.end());
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) note_names(*attribute.graph);
    }
  }
}

const TensorProto* ModelEditor::find(std::string_view name) const {
  const auto entry = positions_.find(name);
  return entry == positions_.end() ? nullptr : &model_.graph.initializers[entry->second];
}

Tensor ModelEditor::elements(std::string_view name) {
  return within([&] { return text("initializer \"{}\"", name); }, [&] { return read_tensor(*find(name), files_); });
}

std::size_t ModelEditor::reads(std::string_view name) const { return reads_.contains(name) ? reads_.at(name) : 0; }

std::vector<ModelEditor::Reader> ModelEditor::readers(std::string_view name) const {
  std::vector<Reader> found = readers_.contains(name) ? readers_.at(name) : std::vector<Reader>();
  std::erase_if(found, [&](const Reader& reader) {
    return reader.node->inputs[reader.input] != name || removed_.contains(reader.node);
  });
  return found;
}

std::string_view ModelEditor::unused_name(const std::string& stem) {
  std::string name = stem;
  // The number goes before the suffix, which must stay at the end.
  const std::size_t end = stem.size() - (stem.ends_with(kFoldedSuffix) ? kFoldedSuffix.size() : 0);
  while (is_taken(name))
    name = text("{}_{}{}", stem.substr(0, end), 2 + suffixes_[*taken_.find(stem)]++, stem.substr(end));
  return *taken_.insert(model_.added_names.emplace_back(std::move(name))).first;
}

void ModelEditor::add(TensorProto copy, std::string_view name) {
  model_.memory.add(sizeof(TensorProto) + sizeof(double) * (copy.numbers.size() + copy.integers.size()));
  if (copy.copied_from.empty()) copy.copied_from = copy.name;
  copy.name = name;
  positions_[name] = graph().initializers.size();
  graph().initializers.push_back(std::move(copy));
}

std::string_view ModelEditor::add_copy(std::string_view source, const std::string& name) {
  const std::string_view made = unused_name(name);
  add(*find(source), made);
  return made;
}

void ModelEditor::replace_by_copy(NodeProto& identity) {
  add(*find(identity.inputs[0]), identity.outputs[0]);
  --reads_[identity.inputs[0]];
  removed_.insert(&identity);
}

std::string_view ModelEditor::transpose_of(std::string_view name) {
  std::string_view& made = transposes_[name];
  if (made.empty()) {
    made = unused_name(text("{}.T", name));
    ++reads_[name];
  }
  return made;
}

void ModelEditor::rewire(NodeProto& node, std::size_t i, std::string_view name) {
  const std::string_view old_name = std::exchange(node.inputs[i], name);
  ++reads_[name];
  readers_[name].push_back({&node, i});
  if (--reads_[old_name] == 0) replaced_.insert(old_name);
}

void ModelEditor::rewire_all(std::string_view old_name, std::string_view name) {
  for (const Reader& reader : readers(old_name)) rewire(*reader.node, reader.input, name);
}

void ModelEditor::remove_if_unread(const NodeProto& node) {
  if (std::any_of(node.outputs.begin(), node.outputs.end(), [&](std::string_view name) { return reads(name) > 0; }))
    return;
  removed_.insert(&node);
  for (const std::string_view input : node.inputs) --reads_[input];
}

void ModelEditor::finish() {
  const auto is_dropped = [&](const auto& value) { return replaced_.contains(value.name) && reads(value.name) == 0; };
  std::erase_if(graph().initializers, is_dropped);
  std::erase_if(graph().inputs, is_dropped);
  std::vector<NodeProto> nodes;
  for (const auto& [source, made] : transposes_)
    nodes.push_back({.op = "Transpose", .inputs = {source}, .outputs = {made}});
  for (NodeProto& node : graph().nodes) {
    if (!removed_.contains(&node)) nodes.push_back(std::move(node));
  }
  graph().nodes = std::move(nodes);
}

bool is_uniform(const Tensor& tensor) {
  return visit_float(tensor.dtype(), [&]<class T>(T) -> bool {
    const std::span<const T> x = tensor.data<T>();
    return std::adjacent_find(x.begin(), x.end(), std::not_equal_to()) == x.end();
  });
}

bool is_transpose(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.rank() != 2 || b.shape() != Shape{a.shape()[1], a.shape()[0]}) return false;
  return visit_float(a.dtype(), [&]<class T>(T) -> bool {
    const std::span<const T> x = a.data<T>(), y = b.data<T>();
    const std::int64_t rows = a.shape()[0], columns = a.shape()[1];
    // Strips of columns keep both matrices in the cache.
    constexpr std::int64_t kStrip = 64;
    for (std::int64_t first = 0; first < columns; first += kStrip) {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = first; column < std::min(columns, first + kStrip); ++column) {
          if (x[row * columns + column] != y[column * rows + row]) return false;
        }
      }
    }
    return true;
  });
}

}  // namespace spool::detail::onnx
