// The interpreter behind every tape, and the reverse walk.
//
// Each tracked value has a slot. An entry records one call: its operands, as the interpreters further out see them,
// and the first of its outputs' consecutive slots. Entries are in the order they ran, so one backward loop over
// them visits every use of a value before its producer.
#pragma once

#include <optional>
#include <unordered_map>

#include "dispatch/interpreter.hpp"
#include "scalars/scalar_tape.hpp"

namespace spool::detail {

class Recorder final : public Interpreter {
 public:
  enum class Tracks { watched_values, parameters_too };

  /// A walk `in_place` runs under the interpreters that the recording did, and not under a later vmap, say.
  enum class Walks { anywhere, in_place };

  explicit Recorder(Tracks tracks = Tracks::watched_values, Walks walks = Walks::anywhere);
  ~Recorder() override;

  void process(const Call& call, Var* outputs) override;

  /// A tracked value for `x`, which is a float.
  Var watch(const Var& x);
  bool is_tracked(const Var& var) const { return owns(var) || (tracks_parameters_ && is_float_parameter(var)); }
  /// The parameters that have been used, in that order.
  const Vars& parameters() const { return parameters_; }
  bool has_seen_operators() const { return seen_operators_; }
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
  Vars pull(std::span<const Var> ys, std::span<const Var> cotangents, std::span<const Var> xs);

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

  class Walk;

  static bool is_float_parameter(const Var& var) { return cell_of(var) && is_float(var.dtype()); }
  Slot slot_for(const Var& var);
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
  /// By float type: what unsaved values are views of.
  Tensor zeros_[2];
};

/// The cotangents of the `wanted` inputs of `f`, in order, from those of its results.
Vars pull_through(const std::function<Vars(const Vars&)>& f, std::span<const Var> inputs, std::span<const bool> wanted,
                  std::span<const Var> cotangents);

/// Checks a user's cotangent or tangent against the value that it belongs to, and broadcasts it to that shape.
Var conformed(const Var& direction, const Var& value, std::string_view what);

}  // namespace spool::detail
