// An ONNX file's messages, decoded but not yet checked. Every string_view points into the model's own strings.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <spool/shape.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "files/file_bytes.hpp"
#include "files/limits.hpp"
#include "proto/schema.hpp"

namespace spool::detail::onnx {

using Names = std::vector<std::string_view>;
using Entries = std::map<std::string_view, std::string_view>;
/// Versions by domain. The default domain is the empty string.
using Opsets = std::map<std::string_view, std::int64_t>;

struct TensorProto {
  std::string_view name;
  DataType type = DataType::undefined;
  Shape dims;
  /// The elements are in one of these four.
  FileBytes raw;
  std::vector<double> numbers;
  std::vector<std::int64_t> integers;
  Entries external;
  bool is_external = false;

  // restore_weights() sets these on the tensors that it adds.
  /// The file's tensor that has the elements.
  std::string_view copied_from;
  /// It is a number of the program, which the exporter merged with an equal weight.
  bool is_literal = false;
};

struct ValueProto {
  /// A size, a name, or neither.
  struct Dimension {
    std::int64_t size = -1;
    std::string_view name;
  };

  std::string_view name;
  /// "a tensor", "a sequence" and so on, or empty if the value declares no type.
  std::string_view kind;
  DataType type = DataType::undefined;
  std::optional<std::vector<Dimension>> shape;
  Entries metadata;
};

struct GraphProto;

struct AttributeProto {
  std::string_view name;
  /// In a function's body: the attribute of the call that this one takes its value from.
  std::string_view reference;
  AttributeType type = AttributeType::undefined;
  double number = 0;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<double> numbers;
  std::vector<std::int64_t> integers;
  Names texts;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string_view name = {}, op = {}, domain = {}, overload = {};
  /// An empty name stands for one that is left out.
  Names inputs = {}, outputs = {};
  std::vector<AttributeProto> attributes = {};
  /// The call that PyTorch's dynamo exporter made the node from.
  std::string_view fx_node = {};
};

/// PyTorch's TorchScript exporter starts a node's name with the module that made it, as in "/encoder/fc/MatMul". This
/// is that part, or empty.
inline std::string_view scope_of(const NodeProto& node) {
  return node.name.starts_with('/') ? node.name.substr(0, node.name.rfind('/') + 1) : std::string_view();
}

/// Whether that exporter made the name up, for a tensor that it computed.
inline bool is_anonymous(std::string_view name) { return name.starts_with("onnx::"); }

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueProto> inputs, outputs, values;
  Entries metadata;
};

struct FunctionProto {
  std::string_view name, domain, overload;
  Names inputs, outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  std::unique_ptr<const std::string> bytes;
  /// Holds the names that are not in the file.
  std::deque<std::string> added_names;
  /// What the messages take, without the tensors that will be read from them.
  MemoryBudget memory;
  std::string_view producer;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  Entries metadata;
};

/// Names are checked as they are decoded. Metadata and the text of attributes may be any bytes.
bool is_utf8(std::string_view characters);

ModelProto decode_model(const FileBytes& file);
/// These point into `bytes`, and check no limits.
GraphProto decode_graph(std::string_view bytes);
TensorProto decode_tensor(std::string_view bytes);

}  // namespace spool::detail::onnx
