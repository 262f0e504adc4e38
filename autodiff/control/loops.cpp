#include "control/loops.hpp"

namespace spool::detail {

Types infer_loop(const Call& call, const ScanParts& parts, std::span<const Var> arguments) {
  Types types = infer_subgraph(call, "body", arguments);
  for (std::size_t j = 0; j < types.size(); ++j) {
    if (j < parts.states && (types[j].dtype != call.dtype(j) || !may_equal(types[j].shape, call.shape(j)))) {
      call.fail("state {} starts as {}, but a step makes it {}", j, describe(call.dtype(j), call.shape(j)),
                describe(types[j].dtype, types[j].shape));
    }
    types[j].shape = j < parts.states ? call.shape(j) : concatenated({parts.length}, types[j].shape);
  }
  return types;
}

Tensor row_view(const Tensor& whole, Dim position) {
  return make_view(whole, part(whole.shape(), 1, whole.rank()),
                   {part(whole.strides(), 1, whole.rank()), position * whole.strides()[0]});
}

EmittedLoop::EmittedLoop(const Emission& call, const ScanParts& parts, std::vector<Tensor> types)
    : call_(call), parts_(parts), types_(std::move(types)), results_(call.results) {
  for (Type& stacked : std::span(results_).subspan(parts.states)) stacked.shape.erase(stacked.shape.begin());
  body_ = call.subgraph("body", types_, results_);
  for (std::size_t j = 0; j < parts.states; ++j)
    copy(call.input(j, "initial"), call.output(j, "state"), product(results_[j].shape));
}

// A step that cannot overwrite a state writes a spare, which is then copied back.
void EmittedLoop::step(const ir::Value& position) const {
  const auto size = [&](std::size_t j) { return product(results_[j].shape); };
  ir::Arrays inputs(call_.input_arrays.begin(), call_.input_arrays.end()), outputs;
  for (std::size_t j = 0; j < parts_.states; ++j) {
    inputs[j] = call_.output_arrays[j];
    outputs.push_back(body_.may_overwrite_input[j] ? inputs[j] : call_.code.local("next", results_[j].dtype, size(j)));
  }
  for (std::size_t i = parts_.states; i < parts_.states + parts_.sequences; ++i)
    inputs[i] = call_.input(i, "sequence") + position * types_[i].size();
  for (std::size_t j = parts_.states; j < call_.outputs; ++j)
    outputs.push_back(call_.output(j, "stacked") + position * size(j));
  body_.emit(inputs, outputs);
  for (std::size_t j = 0; j < parts_.states; ++j) {
    if (!body_.may_overwrite_input[j]) copy(outputs[j], inputs[j], size(j));
  }
}

}  // namespace spool::detail
