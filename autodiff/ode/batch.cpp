// Odeint and OdeintGradient under vmap, where each example takes its own steps.
//
// In general that is a scan over the examples. OdeintBatch means the same, but runs small equations side by side.
#include "integrate/batch.hpp"

#include <cstring>
#include <spool/control.hpp>

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "dispatch/placement.hpp"
#include "ode/kernel.hpp"
#include "op/emission.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {
namespace {

using Mapped = SmallVector<bool, 8>;

Vars scan_over(const Function& f, std::span<const Var> inputs, std::span<const bool> mapped) {
  Vars sequences;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (mapped[i]) sequences.push_back(inputs[i]);
  }
  const auto one = [&](const Vars& examples) {
    Vars arguments = sublist(inputs, 0);
    distribute(examples, mapped, arguments);
    return f(arguments);
  };
  return scan(one, {}, sequences).stacked;
}

Vars scan_over_examples(const Call& call, std::span<const bool> mapped) {
  return scan_over([&](const Vars& inputs) { return call.with_inputs(inputs); }, call.inputs, mapped);
}

// An OdeintBatch as the Odeint of one example. Its mapped inputs are abstract.
struct OneExample {
  explicit OneExample(const Call& batch)
      : inputs(batch.from(0)), attrs(batch.attrs.without("mapped")), mapped(batch.size(), false) {
    batch.require(!batch.integers("mapped").empty(), "\"mapped\" is empty");
    for (const std::int64_t i : batch.integers("mapped")) {
      batch.require(i >= 0 && i < std::ssize(inputs) && batch.rank(i) > 0 && !mapped[i],
                    "\"mapped\" must list distinct inputs that have a first axis");
      batch.require(!count || may_equal(*count, batch.shape(i)[0]), "its mapped inputs differ in length");
      count = count ? better_known(*count, batch.shape(i)[0]) : batch.shape(i)[0];
      mapped[i] = true;
      inputs[i] = make_abstract(batch.dtype(i), part(batch.shape(i), 1, batch.rank(i)));
    }
  }

  Call call() const {
    const OpDef& definition = defined_once<odeint_operator>();
    return {definition, inputs, attrs, 2};
  }
  Types results() const { return call().op.infer(call()); }
  /// From one example to the next in an input, which is zero unless it is mapped.
  std::int64_t stride(std::size_t i) const { return mapped[i] ? product(dims(inputs[i])) : 0; }

  Vars inputs;
  Attrs attrs;
  Mapped mapped;
  std::optional<Dim> count;
};

bool suits_lanes(const Call& one) {
  return first_capture(one) == kOdeCotangent && one.shape()[0] == 1 && one.shape(kOdeDiscontinuities)[0] == 0 &&
         !one.has("watch") && one.text("method") != "radau" && !has_effects(one.op, one.attrs);
}

// A larger example keeps the processor busy by itself, and each lane would need a copy of its parameters.
bool runs_in_lanes(const Call& batch) {
  constexpr std::int64_t kFewestExamples = 8, kMostElements = 256;
  const OneExample one(batch);
  one.results();
  std::int64_t elements = product(dims(one.inputs[kOdeStart]));
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (!is_known(batch.shape(i)) || !device_of(batch[i]).is_cpu()) return false;
    elements += i >= kOdeCotangent ? one.stride(i) : 0;
  }
  return suits_lanes(one.call()) && context.device.is_cpu() && *one.count >= kFewestExamples &&
         elements <= kMostElements;
}

// The scratch holds a table of addresses for each of the two inner kernels, each lane's copy of the mapped captures,
// the lanes' own memory, and then the scratch of either inner kernel.
class BatchKernel {
 public:
  /// How the slope is applied to all lanes.
  using Mapping = Vars (*)(const Function& f, std::span<const Var> inputs, std::span<const bool> mapped);

  BatchKernel(const Call& call, const GraphBinder& bind, Mapping mapping)
      : BatchKernel(OneExample(call), bind, mapping) {}

  std::size_t scratch() const { return own_bytes_ + std::max(alone_.scratch(), slopes_.scratch); }

  Fault operator()(const Buffers& buffers) const {
    Run run(*this, buffers);
    return ode::run_batch(run, alone_.settings(), examples_, lanes_, buffers.temporary<double>(memory_));
  }

 private:
  static constexpr std::size_t kOwnInputs = 4;

  BatchKernel(const OneExample& one, const GraphBinder& bind, Mapping mapping)
      : alone_(one.call(), bind), examples_(*one.count), lanes_(std::min(examples_, ode::kMaxLanes)) {
    std::size_t used = align_up((2 * one.inputs.size() + kOwnInputs) * sizeof(void*));
    for (std::size_t i = 0; i < one.inputs.size(); ++i) {
      strides_.push_back(one.stride(i) * size_of(one.inputs[i].dtype()));
      copies_.push_back(std::exchange(used, used + (i >= kOdeCotangent ? align_up(lanes_ * strides_[i]) : 0)));
    }
    memory_ = used;
    own_bytes_ = used + align_up(ode::batch_bytes(alone_.settings(), lanes_));
    bind_slopes(one, bind, mapping);
  }

  // From θ, and each lane's t, h, y and mapped captures.
  void bind_slopes(const OneExample& one, const GraphBinder& bind, Mapping mapping) {
    const auto in_lanes = [&](const Var& x) { return make_abstract(x.dtype(), concatenated({lanes_}, dims(x))); };
    const Tensor numbers = make_abstract(float64, {lanes_}), states = in_lanes(one.inputs[kOdeStart]);
    std::vector<Tensor> inputs = {make_abstract(float64, {}), numbers, numbers, states};
    Mapped mapped = {false, true, true, true};
    for (std::size_t i = kOdeCotangent; i < one.inputs.size(); ++i) {
      inputs.push_back(one.mapped[i] ? in_lanes(one.inputs[i]) : tensor_of(one.inputs[i]));
      mapped.push_back(one.mapped[i]);
    }
    const auto slope = [&](const Vars& all) {
      return all[2] * Replay(*one.call().graph("slope"))(joined({all[1] + all[0] * all[2]}, sublist(all, 3)))[0];
    };
    const Subgraph graph = trace_part([&](const Vars& all) { return mapping(slope, all, mapped); }, inputs);
    slopes_ = bind(graph, inputs, {Type{float64, states.shape()}});
  }

  class Run final : public ode::Batch {
   public:
    Run(const BatchKernel& kernel, const Buffers& buffers)
        : kernel_(kernel),
          buffers_(buffers),
          for_one_(buffers.temporary<void*>()),
          for_lanes_(for_one_ + kernel.strides_.size()) {
      for (std::size_t i = kOdeCotangent; i < kernel.strides_.size(); ++i)
        for_lanes_[kOwnInputs + i - kOdeCotangent] = kernel.strides_[i] == 0 ? buffers.inputs[i] : copy_of(i);
    }

    Example load(std::int64_t example, std::int64_t lane) override {
      for (std::size_t i = kOdeCotangent; i < kernel_.strides_.size(); ++i) {
        if (const std::size_t bytes = kernel_.strides_[i])
          std::memcpy(copy_of(i) + lane * bytes, input(i, example), bytes);
      }
      return {static_cast<double*>(input(kOdeStart, example)), static_cast<double*>(input(kOdeTimes, example)),
              rows(example), counts(example)};
    }

    Fault slopes(double theta, const double* t, const double* h, const double* y, double* result) override {
      const double* own[kOwnInputs] = {&theta, t, h, y};
      for (std::size_t i = 0; i < kOwnInputs; ++i) for_lanes_[i] = const_cast<double*>(own[i]);
      void* output = result;
      return kernel_.slopes_.run({for_lanes_, &output, buffers_.scratch + kernel_.own_bytes_});
    }

    Fault solve_alone(std::int64_t example) override {
      for (std::size_t i = 0; i < kernel_.strides_.size(); ++i) for_one_[i] = input(i, example);
      void* outputs[] = {rows(example), counts(example)};
      return kernel_.alone_({for_one_, outputs, buffers_.scratch + kernel_.own_bytes_}).fault;
    }

   private:
    std::byte* copy_of(std::size_t i) const { return buffers_.scratch + kernel_.copies_[i]; }
    void* input(std::size_t i, std::int64_t example) const {
      return static_cast<std::byte*>(buffers_.inputs[i]) + example * kernel_.strides_[i];
    }
    double* rows(std::int64_t example) const {
      return buffers_.out<double>() + example * kernel_.alone_.settings().times * kernel_.alone_.settings().size;
    }
    std::int64_t* counts(std::int64_t example) const { return buffers_.out<std::int64_t>(1) + example * ode::kCounts; }

    const BatchKernel& kernel_;
    const Buffers& buffers_;
    void **for_one_, **for_lanes_;
  };

  OdeKernel alone_;
  Kernel slopes_;
  std::int64_t examples_, lanes_;
  /// By input, in bytes: from one example to the next, and where the lanes' copies lie.
  std::vector<std::size_t> strides_, copies_;
  std::size_t memory_, own_bytes_;
};

Types infer_batch(const Call& call) {
  const OneExample one(call);
  Types types = one.results();
  for (Type& type : types) type.shape = concatenated({*one.count}, type.shape);
  return types;
}

Vars lower_batch(const Call& call) {
  const OneExample one(call);
  return scan_over_examples({one.call().op, call.inputs, one.attrs, call.outputs}, one.mapped);
}

bool evaluate_batch(const Call& call, Var* outputs) {
  const BatchKernel kernel(call, replaying_kernel,
                           [](const Function& f, auto inputs, auto mapped) { return map_over(f, inputs, mapped); });
  run_on_host(call, call.size(), kernel.scratch(), outputs, [&](const Buffers& buffers) {
    if (const Fault fault = kernel(buffers)) call.fail_because(describe(fault));
  });
  return true;
}

Kernel drive_batch(const Call& call, const Types& /*outputs*/, const GraphBinder& bind) {
  // The compiler makes a scan of small steps one loop of machine code, and runs larger ones in blocks.
  const BatchKernel kernel(call, bind, scan_over);
  return {kernel, kernel.scratch()};
}

// Exported C solves one example after another.
void emit_batch(const Emission& call) {
  const OneExample one(call);
  const Types results = one.results();
  call.code.rolled_loop("example", *one.count, [&](const ir::Value& example) {
    ir::Arrays inputs, outputs;
    for (std::size_t i = 0; i < call.size(); ++i) inputs.push_back(call.input_arrays[i] + example * one.stride(i));
    for (std::size_t j = 0; j < call.outputs; ++j)
      outputs.push_back(call.output_arrays[j] + example * product(results[j].shape));
    emit_odeint({one.call(), call.code, results, inputs, outputs, call.lowering});
  });
}

}  // namespace

Vars batch_solver(const Batched& call) {
  Vars examples;
  Shape positions;
  for (std::size_t i = 0; i < call.size(); ++i) {
    examples.push_back(example(call, i));
    if (call.mapped[i]) positions.push_back(static_cast<std::int64_t>(i));
  }
  if (!suits_lanes({call.op, examples, call.attrs, call.outputs})) return scan_over_examples(call, call.mapped);
  const OpDef& definition = defined_once<odeint_batch_operator>();
  return definition.apply_all(call.inputs, call.attrs.with("mapped", positions), call.outputs);
}

OpDef odeint_batch_operator() {
  OpDef op = odeint_operator();
  op.name = "OdeintBatch";
  op.doc =
      "An Odeint for each position along the first axis of the inputs that `mapped` lists, with the results stacked.";
  op.attrs.push_back(required_attr("mapped", AttrKind::integers));
  op.infer = infer_batch;
  op.execution = {.evaluate = evaluate_batch, .drive = drive_batch, .emit = emit_batch, .covers = runs_in_lanes};
  op.lower = lower_batch;
  op.derivative = {};
  op.batch = {};
  op.structure = {.kind = Structure::as_lowered};
  return op;
}

}  // namespace spool::detail
