// What PyTorch's dynamo exporter records about a model's tensors.
#pragma once

#include "proto/model.hpp"

namespace spool::detail::onnx {

/// The key of a graph's signature, which has lines such as `p_w: PARAMETER target='w'`.
inline constexpr std::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";

struct DynamoRecords {
  /// They are empty for any other exporter's graph.
  explicit DynamoRecords(const GraphProto& graph);

  bool is_parameter(std::string_view name) const { return tensors.contains(name) && tensors.at(name); }
  /// The first parameter that a value was folded from, or else an empty name.
  std::string_view folded_parameter(std::string_view value) const;

  /// The module's tensors, and whether each is a parameter.
  std::map<std::string_view, bool> tensors;
  /// Their names, by what the program's calls say for them, such as `p_fc_weight`.
  Entries placeholders;
  /// The values that constant folding made, and what from.
  std::map<std::string_view, Names> folded;
};

/// The call of the exported program that a node came from.
struct FxCall {
  /// `record` reads like `%y : … call_function[target=torch.ops.aten.linear.default](args = (%x, %p_w), kwargs = {})`.
  explicit FxCall(std::string_view record);

  /// Such as "linear".
  std::string_view function;
  /// As they are written. A value starts with a percent sign.
  Names arguments;
  /// All the values among them, those in lists too, without that sign.
  Names values;
};

}  // namespace spool::detail::onnx
