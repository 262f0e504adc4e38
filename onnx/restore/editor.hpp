// Edits to the float initializers of a model's main graph, and to the nodes that read them.
#pragma once

#include <set>
#include <spool/tensor.hpp>
#include <unordered_map>

#include "proto/external.hpp"

namespace spool::detail::onnx {

/// Ends the name of a weight that the exporter computed from the user's, and that therefore is none of them.
inline constexpr std::string_view kFoldedSuffix = ".folded";

/// The graph's nodes stay where they are until finish().
class ModelEditor {
 public:
  ModelEditor(ModelProto& model, ExternalFiles& files);

  GraphProto& graph() { return model_.graph; }
  /// The float initializer of that name, or null. Adding another invalidates it.
  const TensorProto* find(std::string_view name) const;
  Tensor elements(std::string_view name);
  /// How many inputs of nodes and outputs of graphs name the value, at any depth.
  std::size_t reads(std::string_view name) const;
  /// The same for the inputs of the main graph's nodes.
  struct Reader {
    NodeProto* node;
    std::size_t input;
  };
  std::vector<Reader> readers(std::string_view name) const;
  bool is_taken(std::string_view name) const { return taken_.contains(name); }

  /// Adds an initializer with the elements of another. Its name is `name`, with a number added if that is taken.
  std::string_view add_copy(std::string_view source, const std::string& name);
  /// Replaces an Identity of an initializer by a copy.
  void replace_by_copy(NodeProto& identity);
  /// The name of a value that is the transpose of an initializer.
  std::string_view transpose_of(std::string_view name);
  /// Makes input `i` of a node of the main graph read `name`. An initializer that loses its last reader is dropped.
  void rewire(NodeProto& node, std::size_t i, std::string_view name);
  /// The same for all of readers().
  void rewire_all(std::string_view old_name, std::string_view name);
  void remove_if_unread(const NodeProto& node);

  void finish();

 private:
  void note_names(const GraphProto& graph);
  std::string_view unused_name(const std::string& stem);
  void add(TensorProto copy, std::string_view name);

  ModelProto& model_;
  ExternalFiles& files_;
  std::unordered_map<std::string_view, std::size_t> positions_, reads_, suffixes_;
  std::unordered_map<std::string_view, std::vector<Reader>> readers_;
  std::set<std::string_view> taken_, replaced_;
  std::set<const NodeProto*> removed_;
  std::map<std::string_view, std::string_view> transposes_;
};

// These two take contiguous float tensors.
/// Whether all the elements are equal.
bool is_uniform(const Tensor& tensor);
/// Whether one matrix is the other's transpose.
bool is_transpose(const Tensor& a, const Tensor& b);

}  // namespace spool::detail::onnx
