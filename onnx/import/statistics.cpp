#include "import/statistics.hpp"

namespace spool::detail::onnx {

ReadOutputs find_read_outputs(const Dataflow& flow) {
  std::vector<bool> is_read(flow.values);
  for (const std::size_t value : flow.outputs) is_read[value] = true;
  for (const Dataflow::Call& call : flow.calls) {
    for (const std::size_t value : call.inputs) is_read[value] = true;
  }
  ReadOutputs read;
  for (const Dataflow::Call& call : flow.calls) {
    // Rules ask only about the optional outputs.
    for (std::size_t j = 1; j < call.outputs.size(); ++j) {
      if (is_read[call.outputs[j]]) read.emplace(call.proto, j);
    }
  }
  return read;
}

std::set<const TensorProto*> find_statistics(const Dataflow& flow) {
  std::vector<const Dataflow::Call*> norm_of(flow.values);
  std::vector<bool> has_other_use(flow.values);
  for (const std::size_t value : flow.outputs) has_other_use[value] = true;
  for (const Dataflow::Call& call : flow.calls) {
    const bool is_norm = call.proto->op == "BatchNormalization" && call.input(3) != call.input(4);
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const Dataflow::Call* first = std::exchange(norm_of[call.inputs[i]], &call);
      const bool is_same = !first || (first->input(3) == call.input(3) && first->input(4) == call.input(4));
      if (!is_norm || i < 3 || !is_same) has_other_use[call.inputs[i]] = true;
    }
  }
  std::set<const TensorProto*> statistics;
  for (const auto& [tensor, value] : flow.initializers) {
    if (norm_of[value] && !has_other_use[value]) statistics.insert(tensor);
  }
  return statistics;
}

}  // namespace spool::detail::onnx
