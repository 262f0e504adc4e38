// The interpreter behind every tape, and the reverse walk.
//
// Each tracked value has a slot. An entry records one call: its operands, as the interpreters further out see them,
// and the first of its outputs' consecutive slots. Entries are in the order they ran, so one backward loop over
// them visits every use of a value before its producer.
//
// Arithmetic on Reals lies beside the entries, on the scalar tape. A crossing is where values went from one list to the
// other. The walk takes each list back to the latest crossing, carries the cotangents over, and goes on.
#pragma once

#include <unordered_map>

#include "dispatch/interpreter.hpp"
#include "dispatch/provenance.hpp"
#include "statements/sweep.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {

class Recorder final : public Differentiator {
 public:
  enum class Tracks { watched_values, parameters_too };

  /// Which gradients a reverse pass is asked for: only the listed values, also some scalars, or every parameter whether
  /// or not the tape has seen it.
  enum class Targets { listed, scalars_too, every_parameter };

  explicit Recorder(Tracks tracks = Tracks::watched_values);
  ~Recorder() override;

  void process(const Call& call, Var* outputs) override;
  bool tracks_parameters() const override { return tracks_parameters_; }

  /// A tracked value for `x`, which is a float.
  Var watch(const Var& x);
  bool is_tracked(const Var& var) const { return owns(var) || (tracks_parameters_ && is_float_parameter(var)); }
  /// Like is_tracked(), but also true for a value that depends on a tracked one through operators that this tape did
  /// not record.
  bool follows(const Var& var) override { return slot_for(var) != kUntracked; }
  /// The parameters that have been used, in that order.
  const Vars& parameters() const { return parameters_; }
  bool has_seen_operators() const { return seen_operators_; }
  /// The merged thread marks of everything recorded. Gradients are given this mark explicitly, because some rules
  /// compute without applying an operator.
  ThreadMark mark() const;
  using Interpreter::is_active;
  using Interpreter::suspend;

  void note_unpacking(const Var& var, const Position& before) override;
  Var note_packing(Var value, std::span<const std::uint32_t> slots) override;
  /// The first key of `count` tracked copies of a scalar slot, which may be 0. This must be the innermost interpreter,
  /// and able to take statements.
  std::uint64_t watch_scalars(std::uint32_t slot, std::size_t count) {
    seen_operators_ = true;
    const std::uint32_t first = join_tape().add_copies(slot, count);
    track_inputs(first, count);
    if (slot < scalars_begin().slots && first == scalars_begin().slots + leading_inputs_) leading_inputs_ += count;
    return cursor().first_key + first;
  }
  /// The first statement that can pass a cotangent on.
  Position first_statement() const {
    Position first = scalars_begin();
    first.slots += leading_inputs_;
    return first;
  }
  /// Whether values have passed between Vars and scalars that this tracks.
  bool has_crossings() const { return !tape_.crossings.empty(); }

  /// The cotangents of tracked `xs`, from those of `ys`. A cotangent that is not defined() is zero. Rules apply
  /// operators under the caller's interpreters, so this recorder must be suspended or no longer active. If
  /// `scalars` is given, it is left with the cotangents of the scalar slots.
  Vars backward(std::span<const Var> ys, std::span<const Var> cotangents, std::span<const Var> xs,
                Targets kind = Targets::listed, Sweep* scalars = nullptr);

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
    /// Set for a pointwise operator on plain rank-0 floats. Such an entry stores only their numbers and the two fields
    /// below.
    bool scalar;
    DType dtype;
    Slot scalar_slots[2];
    /// Set for an entry that stands only for Derivative::vet. Its inputs are the call's input and outputs, and it
    /// passes the outputs on unchanged.
    bool vets;
  };

  struct Crossing {
    /// Whether scalars became a Var. Otherwise a Var became the scalars in the slots from `before` on.
    bool packs;
    /// The number of entries just before.
    std::size_t entries;
    /// The Var's slot and type.
    Slot slot;
    DType dtype;
    Shape shape;
    Position before;
    /// Where the slots of packed scalars start in `packed`.
    std::size_t first;
  };

  struct Storage {
    std::vector<Entry> entries;
    std::vector<Operand> operands;
    std::vector<double> numbers;
    std::vector<Crossing> crossings;
    AllocatedVector<std::uint32_t> packed;
  };

  /// A value whose history is missing. A walk that would need it throws.
  struct MissingHistory {
    Slot slot;
    /// The parameter that the value is an outdated view of. If it is not defined(), another thread computed the value.
    Var parameter;
    /// Whether that thread used other tracked values than parameters.
    bool from_tracked;

    [[noreturn]] void refuse() const;
  };

  struct ProvenanceSlot {
    Tensor tensor;
    Slot slot;
  };

  class Walk;

  static bool is_float_parameter(const Var& var) { return cell_of(var) && is_float(var.dtype()); }
  Slot slot_for(const Var& var);
  Slot slot_from_provenance(const Var& var);
  bool may_lead_to(const MissingHistory& missing, std::span<const Slot> targets, Targets kind) const;
  void mark_gradients(std::span<const Var> seeds, Vars& gradients) const;
  Var tagged(Var value, Slot slot) const;
  void take_spare_storage();
  bool record_scalar(const Call& call, Var* outputs);
  void record_vetting(const Call& call, Var* outputs);
  void save(Var value, Slot slot, bool read);

  bool tracks_parameters_;
  bool seen_operators_ = false;
  bool has_storage_ = false;
  bool has_missing_rules_ = false;
  bool has_vetting_ = false;
  Slot slots_ = 0;
  /// How many scalars were watched before any statement was recorded.
  std::size_t leading_inputs_ = 0;
  Storage tape_;
  std::unordered_map<const ParameterCell*, Slot> parameter_slots_;
  Vars parameters_;
  /// The values that have a slot from their provenance.
  std::map<const Header*, ProvenanceSlot> provenance_slots_;
  std::vector<MissingHistory> missing_histories_;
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
