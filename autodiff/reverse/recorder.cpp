// Recording. The walk is in walk.cpp.
#include "reverse/recorder.hpp"

#include "core/shapes.hpp"
#include "dispatch/placement.hpp"
#include "pointwise/family.hpp"
#include "statements/spare.hpp"

namespace spool::detail {

Recorder::Recorder(Tracks tracks) : tracks_parameters_(tracks == Tracks::parameters_too) { activate(); }

// A tape that sees only Reals never needs this.
void Recorder::take_spare_storage() {
  if (std::exchange(has_storage_, true)) return;
  if (Storage* storage = spare<Storage>()) std::swap(tape_, *storage);
}

Recorder::~Recorder() {
  constexpr std::size_t kMaxEntriesKept = 1 << 17;
  Storage* storage = has_storage_ ? spare<Storage>() : nullptr;
  if (!storage || tape_.entries.capacity() > kMaxEntriesKept) return;
  tape_.entries.clear();
  tape_.operands.clear();
  tape_.numbers.clear();
  tape_.crossings.clear();
  tape_.packed.clear();
  const auto capacity = [](const Storage& each) { return each.entries.capacity() + each.crossings.capacity(); };
  if (capacity(tape_) > capacity(*storage)) std::swap(tape_, *storage);
}

Recorder::Slot Recorder::slot_for(const Var& var) {
  if (owns(var)) return static_cast<Slot>(slot_of(var));
  if (!is_tracked(var)) return var.defined() && extras(tensor_of(var)) ? slot_from_provenance(var) : kUntracked;
  if (const auto known = parameter_slots_.find(cell_of(var)); known != parameter_slots_.end()) return known->second;
  parameters_.push_back(var);
  return parameter_slots_[cell_of(var)] = slots_++;
}

Var Recorder::tagged(Var value, Slot slot) const {
  if (!is_plain(value)) return VarAccess::make(tensor_of(value), id(), slot, new Wrapper(Wrapper::Kind::taped, value));
  VarAccess::tag(value, id(), slot);
  return value;
}

Var Recorder::watch(const Var& x) {
  if (!is_float(x.dtype())) fail("only floats have gradients, but this value is {}", describe(x.dtype(), dims(x)));
  Var value = without_stale_tags(seen_by(id(), x));
  if (is_tracked(value)) return value;
  if (!follows(value)) return tagged(std::move(value), slots_++);
  const Scoped innermost(context.top, this);
  return op<"Identity">({value});
}

void Recorder::note_unpacking(const Var& var, const Position& before) {
  seen_operators_ = true;
  take_spare_storage();
  const Slot slot = slot_for(var);
  tape_.crossings.push_back({false, tape_.entries.size(), slot, var.dtype(), dims(var), before, 0});
}

Var Recorder::note_packing(Var value, std::span<const std::uint32_t> slots) {
  take_spare_storage();
  const std::size_t first = tape_.packed.size();
  tape_.packed.insert(tape_.packed.end(), slots.begin(), slots.end());
  tape_.crossings.push_back({true, tape_.entries.size(), slots_, float64, dims(value), scalars()->end(), first});
  return tagged(std::move(value), slots_++);
}

void Recorder::save(Var value, Slot slot, bool read) {
  const Tensor& tensor = tensor_of(value);
  const bool concrete = !is_abstract(tensor);
  if (concrete && !read && is_plain(value) && is_float(tensor.dtype()) && tensor.rank() > 0) {
    Tensor& zero = zeros_[by_float_type(tensor.dtype(), 0, 1)];
    if (!zero.defined() || header(zero).device != header(tensor).device)
      zero = zeros({}, tensor.dtype()).to(tensor.device());
    value = make_view(zero, tensor.shape(), {Shape(tensor.rank(), 0)});
  }
  const bool checked = concrete && read;
  if (checked && may_change_externally(tensor_of(value))) {
    value = VarAccess::over(value, snapshots_.of(tensor_of(value)));
  }
  const std::uint32_t expected = checked ? version(tensor_of(value)) : 0;
  tape_.operands.push_back({std::move(value), slot, checked, expected});
}

bool Recorder::record_scalar(const Call& call, Var* outputs) {
  const Pointwise* pointwise = call.op.pointwise;
  if (!pointwise || !pointwise->scalar_values[0] || below() || context.checking != Checking::off) return false;
  const DType dtype = call.dtype();
  if (!is_float(dtype) || !call.attrs.items().empty()) return false;
  double numbers[3];
  Slot slots[2] = {kUntracked, kUntracked};
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Header& own = header(tensor_of(call[i]));
    if (!own.shape.empty() || own.dtype != dtype || !own.data || (wrapper_of(call[i]) && !cell_of(call[i])))
      return false;
    if (!own.device.is_cpu()) return false;
    numbers[i] = visit_float(dtype, [&]<class T>(T) -> double { return *elements<T>(tensor_of(call[i])); });
    slots[i] = slot_for(call[i]);
  }
  const double result = numbers[call.size()] = pointwise->scalar_values[index_of(dtype)](numbers);
  *outputs = visit_float(dtype, [&]<class T>(T) { return scalar(static_cast<T>(result)); });
  if (others_are_recording()) {
    mark_results(call, outputs);
    mark_.merge(recorded_mark(tensor_of(*outputs)));
  }
  if (slots[0] == kUntracked && slots[1] == kUntracked) return true;
  const auto first = static_cast<std::uint32_t>(tape_.numbers.size());
  for (std::size_t i = 0; i <= call.size(); ++i) tape_.numbers.push_back(numbers[i]);
  tape_.entries.push_back(
      {&call.op, {}, {}, slots_, static_cast<std::uint32_t>(call.size()), 1, first, true, dtype, {slots[0], slots[1]}});
  VarAccess::tag(*outputs, id(), slots_++);
  return true;
}

void Recorder::record_vetting(const Call& call, Var* outputs) {
  if (!call.op.derivative.vet) return;
  has_vetting_ = true;
  const auto count = static_cast<std::uint32_t>(call.outputs);
  tape_.entries.push_back({.op = &call.op,
                           .attrs = call.attrs,
                           .origin = current_origin(call.op),
                           .first_slot = slots_,
                           .inputs = 1 + count,
                           .outputs = count,
                           .first = static_cast<std::uint32_t>(tape_.operands.size()),
                           .vets = true});
  const Var input = seen_by(id(), call[0]);
  save(owns(input) ? untagged(input) : input, slot_for(input), true);
  for (std::uint32_t j = 0; j < count; ++j) save(untagged(outputs[j]), slot_for(outputs[j]), false);
  for (std::uint32_t j = 0; j < count; ++j) {
    save(untagged(outputs[j]), kUntracked, true);
    outputs[j] = tagged(untagged(outputs[j]), slots_++);
  }
}

void Recorder::process(const Call& call, Var* outputs) {
  seen_operators_ = true;
  if (!has_storage_) take_spare_storage();
  if (record_scalar(call, outputs)) return;
  const OpDef& op = call.op;
  SmallVector<Var, 3> inputs;
  SmallVector<Slot, 4> slots;
  bool tracked = false;
  for (const Var& given : call.inputs) {
    Var input = seen_by(id(), given);
    const bool flows = op.is_differentiable() && !op.shape_only.has(inputs.size());
    slots.push_back(flows ? slot_for(input) : kUntracked);
    tracked = tracked || slots.back() != kUntracked;
    inputs.push_back(owns(input) ? untagged(input) : std::move(input));
  }
  if (tracked && op.derivative.unfold && apply_unfolded(call, outputs)) return record_vetting(call, outputs);
  if (tracked && op.lower && !(op.derivative.vjp && op.uses_rules(call))) return apply_lowered(call, outputs);
  {
    const auto outside = suspend();
    apply({op, inputs, call.attrs, call.outputs}, outputs);
  }
  if (!tracked) return;
  if (std::none_of(outputs, outputs + call.outputs, [](const Var& y) { return is_float(y.dtype()); }))
    return refuse_rounded_derivative(call, outputs);

  if (others_are_recording()) {
    for (const Var& input : inputs) mark_.merge(mark_from(input));
  }
  const auto first = static_cast<std::uint32_t>(tape_.operands.size());
  for (std::size_t i = 0; i < call.size(); ++i) {
    save(std::move(inputs[i]), slots[i], op.derivative.saves_inputs.has(i) && !op.shape_only.has(i));
  }
  for (std::size_t j = 0; j < call.outputs; ++j) save(outputs[j], kUntracked, op.derivative.saves_outputs);
  const bool named = context.origin || context.composite || context.checking != Checking::off;
  tape_.entries.push_back({&op, call.attrs, named ? current_origin(op) : nullptr, slots_,
                           static_cast<std::uint32_t>(call.size()), static_cast<std::uint32_t>(call.outputs), first});
  has_missing_rules_ = has_missing_rules_ || !op.derivative.vjp;
  const Slot first_slot = std::exchange(slots_, slots_ + static_cast<Slot>(call.outputs));
  for (std::size_t j = 0; j < call.outputs; ++j) {
    if (is_float(outputs[j].dtype())) outputs[j] = tagged(std::move(outputs[j]), first_slot + static_cast<Slot>(j));
  }
  if (op.derivative.for_higher_order && below()) op.derivative.for_higher_order(call, outputs);
  record_vetting(call, outputs);
}

Vars vjp_of(const std::function<Vars(const Vars&)>& f, std::span<const Var> inputs, std::span<const bool> wanted,
            std::span<const Var> cotangents) {
  Recorder recorder;
  Vars arguments(inputs.begin(), inputs.end());
  Vars watched;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (wanted[i]) watched.push_back(arguments[i] = recorder.watch(arguments[i]));
  }
  const Vars results = f(arguments);
  recorder.finish();
  return recorder.backward(results, cotangents, watched);
}

Var conformed(const Var& direction, const Var& value, std::string_view what) {
  const std::optional<Shape> shape = broadcast(dims(direction), dims(value));
  if (direction.dtype() != value.dtype() || !shape || !may_equal(*shape, dims(value))) {
    fail("the {} is {}, but its value is {}", what, describe(direction.dtype(), dims(direction)),
         describe(value.dtype(), dims(value)));
  }
  if (!is_usable_on(direction, device_of(value)))
    fail_device_mismatch(text("the {}", what), device_of(direction), "its value", device_of(value));
  return expand_like(placed(direction, device_of(value)), value);
}

}  // namespace spool::detail
