// What an operator's `emit` is given.
#pragma once

#include "kernel/loops.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

/// A subgraph that is ready to be emitted, any number of times.
struct LoweredGraph {
  /// Its arrays are all contiguous.
  std::function<void(std::span<const ir::Array> inputs, std::span<const ir::Array> outputs)> emit;
  /// By output: whether it may be given the array of the input at the same position.
  std::vector<bool> may_overwrite_input;
};

/// A call with concrete sizes and real strides, of which at least one output has elements.
struct Emission : Call {
  /// Prepares a subgraph for these inputs, of which those that have elements are constants. Throws NotCompilable if its
  /// results are not of the expected types.
  using Lowering = std::function<LoweredGraph(const Emission&, std::string_view attribute,
                                              std::span<const Tensor> inputs, const Types& expected)>;

  ir::Builder& code;
  const Types& results;
  /// Each points to a first element. An input has the call's strides, and an output is contiguous.
  std::span<const ir::Array> input_arrays, output_arrays;
  const Lowering& lowering;

  /// The name is the array's in exported C.
  ir::Array input(std::size_t i, const char* name) const { return named(input_arrays[i], name); }
  ir::Array output(std::size_t j, const char* name) const { return named(output_arrays[j], name); }
  const Shape& result_shape() const { return results[0].shape; }

  LoweredGraph subgraph(std::string_view attribute, std::span<const Tensor> types, const Types& expected) const {
    return lowering(*this, attribute, types, expected);
  }

 private:
  ir::Array named(const ir::Array& array, const char* name) const {
    code.name(array, name);
    return array;
  }
};

}  // namespace spool::detail
