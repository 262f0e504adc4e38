// Forward mode. There are no separate forward rules: a tangent goes through the transpose of the reverse rule, or
// through a shortcut that the operator's family allows.
#include <spool/transforms.hpp>

#include "core/shapes.hpp"
#include "dispatch/placement.hpp"
#include "reverse/missing_rules.hpp"
#include "reverse/recorder.hpp"

namespace spool {

using namespace detail;

namespace {

Var linear_jvp(const Call& call, std::span<const Var> tangents) {
  Vars inputs = call.from(0);
  bool moves = false;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.op.derivative.linear.has(i)) continue;
    moves = moves || tangents[i].defined();
    inputs[i] = tangents[i].defined() ? tangents[i] : zeros_like(call[i]);
  }
  return moves ? call.op(inputs, call.attrs) : Var();
}

Var bilinear_jvp(const Call& call, std::span<const Var> tangents) {
  Var total;
  for (std::size_t i = 0; i < 2; ++i) {
    if (!tangents[i].defined()) continue;
    Vars inputs = call.from(0);
    inputs[i] = tangents[i];
    const Var term = call.op(inputs, call.attrs);
    total = total.defined() ? total + term : term;
  }
  return total;
}

// The vjp is linear in its cotangents. Differentiating it in reverse, at any cotangents, therefore gives the jvp.
void jvp_by_transposing(const Call& call, std::span<const Var> tangents, std::span<const Var> outputs,
                        Var* output_tangents) {
  if (!call.op.derivative.vjp) throw MissingRules({call.op.name});
  SmallVector<bool, 8> wanted, floats;
  Vars placeholders;
  for (const Var& tangent : tangents) wanted.push_back(tangent.defined());
  for (const Var& output : outputs) {
    floats.push_back(is_float(output.dtype()));
    placeholders.push_back(floats.back() ? zeros_like(output) : Var());
  }
  const auto rule = [&](const Vars& cotangents) {
    Vars gradients(call.size());
    call.op.derivative.vjp({call, outputs, cotangents, wanted}, gradients);
    for (std::size_t i = 0; i < call.size(); ++i) {
      if (wanted[i] && gradients[i].defined()) gradients[i] = sum_like(gradients[i], call[i]);
    }
    return gradients;
  };
  const Vars jvps = vjp_of(rule, placeholders, floats, tangents);
  for (std::size_t j = 0, next = 0; j < outputs.size(); ++j) {
    if (floats[j]) output_tangents[j] = jvps[next++];
  }
}

void call_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  const OpDef& op = call.op;
  if (op.derivative.jvp) return op.derivative.jvp(call, tangents, outputs, output_tangents);
  apply(call, outputs);
  if (std::none_of(outputs, outputs + call.outputs, [](const Var& y) { return is_float(y.dtype()); }))
    return refuse_rounded_derivative(call, outputs);
  if (!op.derivative.linear.empty()) {
    *output_tangents = linear_jvp(call, tangents);
  } else if (op.derivative.bilinear) {
    *output_tangents = bilinear_jvp(call, tangents);
  } else {
    jvp_by_transposing(call, tangents, {outputs, call.outputs}, output_tangents);
  }
}

class DualNumbers final : public Differentiator {
 public:
  /// `seeds` are the arguments' tangents, and must outlive this.
  explicit DualNumbers(std::span<const Var> seeds) : seeds_(seeds) { activate(); }

  bool follows(const Var& var) override {
    require_seen(var);
    return owns(var);
  }

  void note_unpacking(const Var& var, const Position& before) override {
    const auto outside = suspend();
    const auto count = static_cast<std::size_t>(product(dims(var)));
    sweep_to(before);
    swept_.slots += count;
    sweep_->grow(swept_.slots);
    sweep_->add({count, nullptr, before.slots}, wrapper_of(var)->tangent);
  }

  Var note_packing(Var value, std::span<const std::uint32_t> slots) override {
    const auto outside = suspend();
    sweep_to(scalars()->end());
    const Var tangent = sweep_->get({slots.size(), slots.data()}, dims(value), float64);
    return paired(value, tangent.defined() ? tangent : zeros(dims(value), float64).to(Device()));
  }

  Var paired(const Var& primal, const Var& tangent) const {
    if (!tangent.defined()) return primal;
    return VarAccess::make(tensor_of(primal), id(), 0, new Wrapper(Wrapper::Kind::dual, primal, tangent));
  }

  std::pair<Var, Var> unpaired(const Var& given) const {
    const Var var = seen_by(id(), given);
    return owns(var) ? std::pair(wrapper_of(var)->inner, wrapper_of(var)->tangent) : std::pair(var, Var());
  }

  void process(const Call& call, Var* outputs) override {
    const OpDef& op = call.op;
    SmallVector<Var, 3> primals, tangents;
    for (const Var& input : call.inputs) {
      auto [primal, tangent] = unpaired(input);
      const bool flows = op.is_differentiable() && !op.shape_only.has(primals.size());
      if (flows) require_seen(primal);
      tangents.push_back(flows ? tangent : Var());
      primals.push_back(std::move(primal));
    }
    const bool moves =
        std::any_of(tangents.begin(), tangents.end(), [](const Var& tangent) { return tangent.defined(); });
    if (moves && !op.derivative.jvp && apply_unfolded(call, outputs)) return;
    if (moves && op.lower && !(op.derivative.vjp && op.uses_rules(call))) return apply_lowered(call, outputs);
    const auto outside = suspend();
    const Call inner{op, primals, call.attrs, call.outputs};
    if (!moves) return apply(inner, outputs);
    const DeviceScope ambient(device_for(inner));
    SmallVector<Var, 2> jvps(call.outputs);
    try {
      call_jvp(inner, tangents, outputs, jvps.data());
    } catch (const MissingRules& refusal) {
      continue_with_zeros(refusal, inner, outputs, jvps.data());
    }
    for (std::size_t j = 0; j < call.outputs; ++j) {
      if (!jvps[j].defined()) continue;
      outputs[j] = paired(outputs[j], expand_like(placed(jvps[j], device_of(outputs[j])), outputs[j]));
    }
  }

  void require_seen(const Var& value) const {
    const ThreadMark mark = recorded_mark(tensor_of(value));
    if (mark.is_from_another_thread() && mark.tracked >= id()) fail_other_thread("jvp");
  }

  void refuse_missing_rules() const {
    if (!missing_.empty()) throw MissingRules(missing_);
  }

 private:
  // Tangents of Reals are computed only when some are packed, or when more are unpacked.
  void sweep_to(const Position& end) {
    if (!sweep_) {
      sweep_ = make_sweep(*this, seeds_);
      swept_ = end;
    }
    track_up_to(end.slots);
    sweep_->grow(end.slots);
    if (swept_.slots < end.slots) sweep_->push_forward(swept_, end);
    swept_ = end;
  }

  // Continues with zero tangents after a missing rule, so that the final error can name every operator that lacks one.
  void continue_with_zeros(const MissingRules& refusal, const Call& call, Var* outputs, Var* output_tangents) {
    missing_.insert(refusal.names->begin(), refusal.names->end());
    apply(call, outputs);
    for (std::size_t j = 0; j < call.outputs; ++j) {
      if (is_float(outputs[j].dtype())) output_tangents[j] = zeros_like(outputs[j]);
    }
  }

  OperatorNames missing_;
  std::span<const Var> seeds_;
  std::unique_ptr<Sweep> sweep_;
  Position swept_;
};

}  // namespace

Pushforward jvp(const Function& f, const Vars& primals, const Vars& tangents) {
  if (primals.size() != tangents.size()) fail("jvp: got {} tangents for {} primals", tangents.size(), primals.size());
  Vars directions = tangents;
  for (std::size_t i = 0; i < primals.size(); ++i) {
    if (!tangents[i].defined()) continue;
    if (!is_float(primals[i].dtype()))
      fail("jvp: argument {} is {}, and only floats have tangents", i, primals[i].dtype());
    directions[i] = without_stale_tags(conformed(tangents[i], primals[i], "tangent"));
  }
  DualNumbers duals(directions);
  Vars arguments;
  for (std::size_t i = 0; i < primals.size(); ++i)
    arguments.push_back(duals.paired(without_stale_tags(primals[i]), directions[i]));
  const Vars results = f(arguments);
  duals.finish();
  duals.refuse_missing_rules();
  Pushforward pushforward;
  for (const Var& result : results) {
    const auto [value, tangent] = duals.unpaired(result);
    if (value.defined()) duals.require_seen(value);
    pushforward.values.push_back(value);
    pushforward.tangents.push_back(tangent.defined() ? tangent : zeros_like(value));
  }
  return pushforward;
}

}  // namespace spool
