// The interpreter behind every tape, and the reverse walk.
//
// Each tracked value has a slot. An entry records one call: its operands, as the interpreters further out see them,
// and the first of its outputs' consecutive slots. Entries are in the order they ran, so one backward loop over
// them visits every use of a value before its producer.
#pragma once

#include <optional>
#include <unordered_map>

#include "dispatch/interpreter.hpp"
#include "dispatch/provenance.hpp"
#include "reverse/scalar_tape.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {

class Recorder final : public Interpreter {
 public:
  enum class Tracks { watched_values, parameters_too };

  /// A walk `in_place` runs under the interpreters that the recording did, and not under a later vmap, say.
  enum class Walks { anywhere, in_place };

  /// What a walk is for: just the values that it is given, or also some scalars, or any parameter, met or not.
  enum class Targets { listed, scalars_too, every_parameter };

  explicit Recorder(Tracks tracks = Tracks::watched_values, Walks walks = Walks::anywhere);
  ~Recorder() override;

  void process(const Call& call, Var* outputs) override;
  bool only_differentiates() const override { return true; }
  bool tracks_parameters() const override { return tracks_parameters_; }

  /// A tracked value for `x`, which is a float.
  Var watch(const Var& x);
  bool is_tracked(const Var& var) const { return owns(var) || (tracks_parameters_ && is_float_parameter(var)); }
  /// Also true for a value that depends on a tracked one, but was made out of this tape's sight.
  bool follows(const Var& var) { return slot_for(var) != kUntracked; }
  /// The parameters that have been used, in that order.
  const Vars& parameters() const { return parameters_; }
  bool has_seen_operators() const { return seen_operators_; }
  /// Of all that was recorded. Gradients get it, because some rules compute without applying an operator.
  ThreadMark mark() const;
  using Interpreter::is_active;
  using Interpreter::suspend;

  /// Whether operations on Reals can go to scalars(). Its partials are numbers, which nothing else could differentiate.
  bool keeps_statements() const { return keeps_statements_; }
  ScalarTape& scalars() { return scalars_ ? *scalars_ : scalars_.emplace(); }
  /// A tracked value for `numbers`, which are those of the scalars in `slots`.
  Var pack(Tensor numbers, std::span<const std::uint32_t> slots);
  /// New scalars for the elements of a tracked value: the first of their consecutive keys.
  std::uint64_t unpack(const Var& var);

  /// The cotangents of tracked `xs`, from those of `ys`. A cotangent that is not defined() is zero. Rules apply
  /// operators under the caller's interpreters, so this recorder must be suspended or no longer active.
  Vars backward(std::span<const Var> ys, std::span<const Var> cotangents, std::span<const Var> xs,
                Targets kind = Targets::listed);

 private:
  using Slot = std::int32_t;
  static constexpr Slot kUntracked = -1;

  struct Operand {
    Var value;
    Slot slot;
    /// Whether a rule reads the elements, which must then still have `version`.
    bool read;
    std::uint32_t version;
  };

  struct Entry {
    const OpDef* op;
    Attrs attrs;
    OriginPtr origin;
    Slot first_slot;
    std::uint32_t inputs;
    std::uint32_t outputs;
    /// The inputs and then the outputs, in `operands` or, for a scalar entry, in `numbers`.
    std::uint32_t first;
    /// A pointwise operator on plain rank-0 floats keeps only their numbers, and these.
    bool scalar;
    DType dtype;
    Slot scalar_slots[2];
  };

  struct Storage {
    std::vector<Entry> entries;
    std::vector<Operand> operands;
    std::vector<double> numbers;
  };

  /// A value whose history is missing. A walk that would need it throws.
  struct Gap {
    Slot slot;
    /// What it is an outdated view of. Otherwise another thread computed it.
    Var parameter;
    /// Whether that thread used other tracked values than parameters.
    bool from_tracked;

    [[noreturn]] void refuse() const;
  };

  struct Adopted {
    Tensor tensor;
    Slot slot;
  };

  class Walk;

  static bool is_float_parameter(const Var& var) { return cell_of(var) && is_float(var.dtype()); }
  Slot slot_for(const Var& var);
  Slot slot_from_provenance(const Var& var);
  bool may_lead_to(const Gap& gap, std::span<const Slot> targets, Targets kind) const;
  void mark_gradients(std::span<const Var> seeds, Vars& gradients) const;
  Var tagged(Var value, Slot slot) const;
  bool record_scalar(const Call& call, Var* outputs);
  void save(Var value, Slot slot, bool read);

  bool tracks_parameters_;
  bool keeps_statements_;
  bool seen_operators_ = false;
  bool has_missing_rules_ = false;
  Slot slots_ = 0;
  Storage tape_;
  std::optional<ScalarTape> scalars_;
  std::unordered_map<const ParameterCell*, Slot> parameter_slots_;
  Vars parameters_;
  /// The values that have a slot from their provenance.
  std::map<const Header*, Adopted> adopted_;
  std::vector<Gap> gaps_;
  ThreadMark mark_;
  Snapshots snapshots_;
  /// By float type: what unsaved values are views of.
  Tensor zeros_[2];
};

/// The cotangents of the `wanted` inputs of `f`, in order, from those of its results.
Vars vjp_of(const std::function<Vars(const Vars&)>& f, std::span<const Var> inputs, std::span<const bool> wanted,
            std::span<const Var> cotangents);

/// Checks a user's cotangent or tangent against the value that it belongs to, and broadcasts it to that shape.
Var conformed(const Var& direction, const Var& value, std::string_view what);

}  // namespace spool::detail
