#include "kernels/control_flow.hpp"

#include <cstring>
#include <spool/plan.hpp>

#include "control/subgraphs.hpp"
#include "plan/routine.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {
namespace {

using Body = std::shared_ptr<const Routine>;

std::size_t bytes_of(const Type& type) { return product(type.shape) * size_of(type.dtype); }

Body compile_body(const Call& call, std::string_view attribute, std::span<const Tensor> inputs, const Types& expected) {
  auto body = std::make_shared<const Routine>(*call.graph(attribute), inputs);
  if (body->outputs() != expected) throw NotCompilable(text("{}: its results' shapes vary", describe_place(call.op)));
  return body;
}

std::vector<Tensor> tensors_of(std::span<const Var> vars) {
  std::vector<Tensor> tensors;
  for (const Var& var : vars) tensors.push_back(tensor_of(var));
  return tensors;
}

class ScanKernel {
 public:
  ScanKernel(const Call& call, Types outputs) : parts_(call), inputs_(call.size()), reverse_(call.flag("reverse")) {
    std::vector<Tensor> inputs = tensors_of(call.inputs);
    for (std::size_t i = 0; i < parts_.states + parts_.sequences; ++i) {
      inputs[i] = make_abstract(call.dtype(i), part(call.shape(i), i < parts_.states ? 0 : 1, call.rank(i)));
      input_bytes_.push_back(byte_size(inputs[i]));
    }
    bytes_ = align_up((inputs_ + outputs.size()) * sizeof(void*));
    for (std::size_t j = 0; j < outputs.size(); ++j) {
      if (j >= parts_.states) outputs[j].shape.erase(outputs[j].shape.begin());
      output_bytes_.push_back(bytes_of(outputs[j]));
      if (j < parts_.states) spare_states_.push_back(std::exchange(bytes_, bytes_ + align_up(output_bytes_[j])));
    }
    body_ = compile_body(call, "body", inputs, outputs);
  }

  std::size_t scratch() const { return bytes_ + body_->scratch(); }

  Fault operator()(const Buffers& buffers) const {
    void** inputs = buffers.temporary<void*>();
    void** outputs = inputs + inputs_;
    std::copy_n(buffers.inputs, inputs_, inputs);
    for (std::size_t j = 0; parts_.length == 0 && j < parts_.states; ++j)
      std::memcpy(buffers.outputs[j], inputs[j], output_bytes_[j]);
    for (Dim left = parts_.length; left-- > 0;) {
      const Dim position = reverse_ ? left : parts_.length - 1 - left;
      for (std::size_t i = parts_.states; i < input_bytes_.size(); ++i)
        inputs[i] = static_cast<std::byte*>(buffers.inputs[i]) + position * input_bytes_[i];
      // The state alternates between the output and a spare, so that the last step writes the output.
      for (std::size_t j = 0; j < parts_.states; ++j)
        outputs[j] = left % 2 == 0 ? buffers.outputs[j] : buffers.scratch + spare_states_[j];
      for (std::size_t j = parts_.states; j < output_bytes_.size(); ++j)
        outputs[j] = buffers.out<std::byte>(j) + position * output_bytes_[j];
      if (const Fault fault = body_->run({inputs, outputs, buffers.scratch + bytes_})) return fault;
      for (std::size_t j = 0; j < parts_.states; ++j) inputs[j] = outputs[j];
    }
    return {};
  }

 private:
  ScanParts parts_;
  std::size_t inputs_;
  bool reverse_;
  /// Of one step's worth.
  std::vector<std::size_t> input_bytes_, output_bytes_;
  std::vector<std::size_t> spare_states_;
  std::size_t bytes_;
  Body body_;
};

Kernel bind_if(const Call& call, const Types& outputs) {
  const std::vector<Tensor> arguments = tensors_of(call.inputs.subspan(1));
  const Body if_true = compile_body(call, "then_branch", arguments, outputs);
  const Body if_false = compile_body(call, "else_branch", arguments, outputs);
  return {
      [=](const Buffers& buffers) {
        return (*buffers.in<bool>(0) ? if_true : if_false)->run({buffers.inputs + 1, buffers.outputs, buffers.scratch});
      },
      std::max(if_true->scratch(), if_false->scratch())};
}

}  // namespace

Kernel bind_control_flow(const Call& call, const Types& outputs) {
  if (call.op.name == "If") return bind_if(call, outputs);
  if (call.op.name == "Scan") {
    ScanKernel kernel(call, outputs);
    const std::size_t scratch = kernel.scratch();
    return {std::move(kernel), scratch};
  }
  const Body body = compile_body(call, "body", tensors_of(call.inputs), outputs);
  return {[body](const Buffers& buffers) { return body->run(buffers); }, body->scratch()};
}

}  // namespace spool::detail
