#include "bind/while_kernel.hpp"

#include <cstring>

#include "bind/routine.hpp"
#include "control/subgraphs.hpp"
#include "loops/bodies.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {
namespace {

// The scratch holds the table of the body's addresses, a spare for each state that the body cannot overwrite, and then
// the body's own scratch. Such a state alternates between its spare and its output.
class WhileKernel {
 public:
  WhileKernel(const Call& call, const Types& outputs) : parts_(call), inputs_(call.size()) {
    const GraphData graph = specialize_body(call, outputs);
    body_ = std::make_shared<const Routine>(graph, input_types(graph), Device());
    if (call.has("message")) pattern_ = as_pattern(call.text("message"));
    own_bytes_ = align_up((inputs_ + outputs.size()) * sizeof(void*));
    for (const ValueId output : graph.outputs) bytes_.push_back(byte_size(graph.type(output)));
    for (std::size_t i = 0; i < parts_.states; ++i)
      spares_.push_back(body_->may_overwrite_input(i) ? 0
                                                      : std::exchange(own_bytes_, own_bytes_ + align_up(bytes_[i])));
  }

  std::size_t scratch() const { return own_bytes_ + body_->scratch(); }
  const std::shared_ptr<const Routine>& body() const { return body_; }

  Fault operator()(const Buffers& buffers) const {
    void** inputs = buffers.temporary<void*>();
    void** outputs = std::copy_n(buffers.inputs, inputs_, inputs);
    std::copy_n(buffers.outputs, bytes_.size(), outputs);
    for (std::size_t i = 0; i < parts_.states; ++i) {
      inputs[i] = spares_[i] == 0 ? outputs[i] : buffers.scratch + spares_[i];
      copy(buffers.inputs[i], inputs[i], i);
    }
    const auto goes_on = [&] { return *static_cast<const bool*>(inputs[0]); };
    std::int64_t left = parts_.length;
    for (; left > 0 && goes_on(); --left) {
      if (const Fault fault = body_->run({inputs, outputs, buffers.scratch + own_bytes_})) return fault;
      std::swap_ranges(inputs, inputs + parts_.states, outputs);
      for (std::size_t j = parts_.states; j < bytes_.size(); ++j)
        outputs[j] = static_cast<std::byte*>(outputs[j]) + bytes_[j];
    }
    if (pattern_ && goes_on()) return {pattern_->c_str()};
    for (std::size_t i = 0; i < parts_.states; ++i) copy(inputs[i], buffers.outputs[i], i);
    for (std::size_t j = parts_.states; j < bytes_.size(); ++j)
      std::fill_n(static_cast<std::byte*>(outputs[j]), left * bytes_[j], std::byte());
    return {};
  }

 private:
  void copy(const void* from, void* to, std::size_t state) const {
    if (from != to && bytes_[state] > 0) std::memcpy(to, from, bytes_[state]);
  }

  ScanParts parts_;
  std::size_t inputs_;
  std::shared_ptr<const Routine> body_;
  std::optional<std::string> pattern_;
  /// Of each of the body's outputs.
  std::vector<std::size_t> bytes_;
  /// By state: the offset of its spare, or 0.
  std::vector<std::size_t> spares_;
  std::size_t own_bytes_;
};

}  // namespace

void bind_while(const Call& call, const Types& outputs, Step& step) {
  const WhileKernel kernel(call, outputs);
  step.listing = [body = kernel.body()] { return "while its first state is true\n" + body->describe(true); };
  step.kernel = {kernel, kernel.scratch()};
}

}  // namespace spool::detail
