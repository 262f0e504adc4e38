// A model's nodes as one flat list, with its functions and subgraphs written out, to analyse before it is imported.
#pragma once

#include <functional>
#include <unordered_map>

#include "proto/model.hpp"

namespace spool::detail::onnx {

/// Nodes are in order, and refer to values by number. The model need not be valid.
struct Dataflow {
  /// Stands for an input that is left out or not defined.
  static constexpr std::size_t kAbsent = 0;

  struct Call {
    const NodeProto* proto;
    /// The results of a node's subgraphs follow its own inputs.
    std::vector<std::size_t> inputs, outputs;

    std::size_t input(std::size_t i) const { return i < inputs.size() ? inputs[i] : kAbsent; }
    std::size_t output() const { return outputs.empty() ? kAbsent : outputs[0]; }
  };

  using FindFunction = std::function<const FunctionProto*(const NodeProto&)>;

  /// The functions must have passed check_expansion().
  Dataflow(const GraphProto& graph, const FindFunction& function_for);

  std::size_t values = 1;
  std::vector<Call> calls;
  std::unordered_map<const TensorProto*, std::size_t> initializers;
  /// The inputs of the model and of its subgraphs.
  std::unordered_map<std::size_t, const ValueProto*> inputs;
  std::vector<std::size_t> outputs;
};

}  // namespace spool::detail::onnx
