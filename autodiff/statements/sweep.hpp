// One pass of tangents or cotangents over the statements that a differentiator tracks. Both are called directions here.
#pragma once

#include <spool/real.hpp>

#include "statements/differentiator.hpp"
#include "statements/spare.hpp"

namespace spool::detail {

/// Holds a direction for each slot. They start at zero, and a zero stays zero whatever partial derivative it meets.
class Sweep {
 public:
  using Position = ScalarTape::Position;

  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;
  virtual ~Sweep() = default;

  /// Makes room for the directions of the first `slots` slots.
  virtual void grow(std::size_t slots) = 0;
  /// Adds the elements of `direction` to the slots' directions.
  virtual void add(const Slots& slots, const Var& direction) = 0;
  /// The slots' directions, or a Var that is not defined() if they are all constant zeros.
  Var get(const Slots& slots, const Shape& shape, DType dtype) const;

  /// Passes the cotangents of the statements in a range on to their inputs.
  virtual void pull_back(const Position& begin, const Position& end) = 0;
  /// Computes the tangents of the statements in a range.
  virtual void push_forward(const Position& begin, const Position& end) = 0;

 protected:
  explicit Sweep(const Differentiator& owner) : owner_(owner), tape_(*owner.scalars()) {
    if (tape_.is_recording_elsewhere()) fail_other_thread("vjp");
  }

  /// get(), as float64.
  virtual Var gather(const Slots& slots, const Shape& shape) const = 0;
  /// The elements of a direction as contiguous doubles. Its thread mark passes to what marked() gives.
  Tensor numbers_of(const Var& direction);
  Tensor marked(Tensor numbers) const;

  const Differentiator& owner_;
  const ScalarTape& tape_;

 private:
  ThreadMark mark_;
};

/// A sweep with one direction, which is known as a number.
class ScalarSweep : public Sweep {
 public:
  virtual void set_to_one(std::size_t slot) = 0;
  virtual Real at(std::size_t slot) const = 0;

 protected:
  using Sweep::Sweep;
};

/// Directions are doubles, which no interpreter sees.
class NumberSweep final : public ScalarSweep {
 public:
  explicit NumberSweep(const Differentiator& owner) : ScalarSweep(owner) { directions_.clear(); }

  /// Whether `owner` can use one under the current interpreters.
  static bool suits(const Differentiator& owner);

  void grow(std::size_t slots) override { directions_.resize(slots); }
  void add(const Slots& slots, const Var& direction) override;
  void pull_back(const Position& begin, const Position& end) override;
  void push_forward(const Position& begin, const Position& end) override;
  void set_to_one(std::size_t slot) override { directions_[slot] = 1; }
  Real at(std::size_t slot) const override { return directions_[slot]; }

 private:
  Var gather(const Slots& slots, const Shape& shape) const override;

  SpareArray<double> directions_;
};

/// Directions are Reals, so this works under any interpreters, and they can differentiate it.
class RealSweep final : public ScalarSweep {
 public:
  explicit RealSweep(const Differentiator& owner) : ScalarSweep(owner), first_(owner.scalars_begin().slots) {
    directions_.clear();
  }

  void grow(std::size_t slots) override { directions_.resize(slots - first_); }
  void add(const Slots& slots, const Var& direction) override;
  void pull_back(const Position& begin, const Position& end) override;
  void push_forward(const Position& begin, const Position& end) override;
  void set_to_one(std::size_t slot) override {
    if (owner_.tracks(slot)) directions_[slot - first_] = 1;
  }
  Real at(std::size_t slot) const override { return owner_.tracks(slot) ? directions_[slot - first_] : Real(); }

 private:
  Var gather(const Slots& slots, const Shape& shape) const override;

  /// The slot of the first direction.
  std::size_t first_;
  SpareArray<Real> directions_;
};

/// The tangents of some `slots`, as Reals, through all the statements in a range. `earlier` gives those of the slots
/// before it.
std::vector<Real> tangents_of_statements(const ScalarTape& tape, const ScalarTape::Position& begin,
                                         const ScalarTape::Position& end,
                                         const std::function<Real(std::uint32_t slot)>& earlier,
                                         std::span<const std::uint32_t> slots);

/// A sweep with a number for each example of a vmap, if that is the only interpreter and maps all the `seeds` that are
/// defined. Otherwise null. Jacobians and Hessians take this way.
std::unique_ptr<Sweep> make_batch_sweep(const Differentiator& owner, std::span<const Var> seeds);

/// The fastest sweep of that kind that `owner` can use under the current interpreters, which must not include it.
std::unique_ptr<ScalarSweep> make_scalar_sweep(const Differentiator& owner);
std::unique_ptr<Sweep> make_sweep(const Differentiator& owner, std::span<const Var> seeds);

/// Under a FiniteCheck, throws if a direction that a sweep gave is not finite. Only statements that were recorded
/// before the check began can cause that, since it turns later operations into operators.
void check_swept(const Var& direction);

}  // namespace spool::detail
