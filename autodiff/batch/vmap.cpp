// vmap. A mapped Var looks like one example, and holds the whole batch with the batch axis first.
#include "batch/vmap.hpp"

#include <spool/ops/random.hpp>
#include <spool/transforms.hpp>

#include "core/batching.hpp"
#include "dispatch/inference.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"

namespace spool {

using namespace detail;

namespace {

class Batcher final : public Interpreter {
 public:
  Batcher(Var count, ExampleKeys keys) : count_(std::move(count)), keys_(keys) { activate(); }

  Var as_example(const Var& batch) const { return detail::as_example(id(), batch); }

  /// The whole batch behind a result. Call it only after this interpreter has been deactivated.
  Var as_batch(const Var& given) const {
    const Var var = seen_by(id(), given);
    return owns(var) ? wrapper_of(var)->inner : expand(var, {count_, shape_of(var)});
  }

  void process(const Call& call, Var* outputs) override {
    const OpDef& op = call.op;
    Vars inputs;
    SmallVector<bool, 8> mapped;
    bool varies = false;
    for (std::size_t i = 0; i < call.size(); ++i) {
      const Var input = seen_by(id(), call[i]);
      mapped.push_back(owns(input));
      inputs.push_back(mapped[i] ? wrapper_of(input)->inner : input);
      varies = varies || (mapped[i] && !op.shape_only.has(i));
      call.require(!mapped[i] || !op.shape_values.has(i),
                   "input {} decides a shape, so it cannot differ between the examples of a vmap", i);
    }
    if (keys_ == ExampleKeys::distinct && !varies && &op == &builtin<"ExampleKey">()) {
      *outputs = split_among_examples(inputs[0]);
      return;
    }
    if (varies && !(op.batch && op.uses_rules(call))) return apply_lowered(call, outputs);

    const auto outside = suspend();
    const Batched batched{{op, inputs, call.attrs, call.outputs}, mapped, count_};
    if (!varies) {
      for (std::size_t i = 0; i < call.size(); ++i) inputs[i] = example(batched, i);
      return apply(batched, outputs);
    }
    // Inference runs on one example first, so that an error reports the shapes that the user wrote and not the batch's.
    SmallVector<Tensor, 2> types(call.outputs);
    infer_outputs(call, types.data());
    const DeviceScope ambient(device_for(batched));
    const Vars results = op.batch(batched);
    for (std::size_t j = 0; j < call.outputs; ++j) outputs[j] = as_example(results[j]);
  }

 private:
  // example_key() lets each enclosing vmap split the key first, so nested examples get distinct keys too.
  Var split_among_examples(const Var& key) const {
    const auto outside = suspend();
    return as_example(move_axis(op<"Random">({example_key(key), count_}, {{"distribution", "bits"}}), -1, 0));
  }

  Var count_;
  ExampleKeys keys_;
};

}  // namespace

bool detail::is_vmap(const Interpreter& interpreter) { return dynamic_cast<const Batcher*>(&interpreter) != nullptr; }

Var detail::as_example(std::uint64_t vmap, const Var& batch) {
  Tensor type = make_abstract(batch.dtype(), part(dims(batch), 1, batch.rank()));
  return VarAccess::make(std::move(type), vmap, 0, new Wrapper(Wrapper::Kind::mapped, batch));
}

Vars detail::map_over(const Function& f, std::span<const Var> inputs, std::span<const bool> mapped, ExampleKeys keys) {
  const auto first = static_cast<std::size_t>(std::find(mapped.begin(), mapped.end(), true) - mapped.begin());
  if (first == inputs.size()) fail("vmap: no argument is mapped");
  for (std::size_t i = first; i < inputs.size(); ++i) {
    if (mapped[i] && !may_equal(dims(inputs[i])[0], dims(inputs[first])[0])) {
      fail("vmap: argument {} has {} examples, but argument {} has {}", i, dims(inputs[i])[0], first,
           dims(inputs[first])[0]);
    }
  }
  Batcher batcher(extent(inputs[first], 0), keys);
  Vars values;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    values.push_back(mapped[i] ? batcher.as_example(inputs[i]) : inputs[i]);
  values = f(values);
  batcher.deactivate();
  for (Var& value : values) value = batcher.as_batch(value);
  return values;
}

Function vmap(Function f, std::vector<std::optional<int>> axes) {
  return [f = std::move(f), axes = std::move(axes)](const Vars& arguments) {
    if (!axes.empty() && axes.size() != arguments.size())
      fail("vmap: got {} arguments for {} axes", arguments.size(), axes.size());
    Vars inputs = arguments;
    SmallVector<bool, 8> mapped;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<int> axis = axes.empty() ? 0 : axes[i];
      mapped.push_back(axis.has_value());
      if (!axis) continue;
      if (*axis < -inputs[i].rank() || *axis >= inputs[i].rank())
        fail("vmap: argument {} has shape {}, with no axis {}", i, dims(inputs[i]), *axis);
      inputs[i] = move_axis(inputs[i], *axis, 0);
    }
    return map_over(f, inputs, mapped, ExampleKeys::distinct);
  };
}

}  // namespace spool
