// Gradient descent. All of an optimiser's state is held in parameters, so a whole training step can be compiled.
#pragma once

#include <map>
#include <optional>
#include <spool/function.hpp>
#include <string>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

/// What an optimiser trains: a Vars, parameters in braces, or Graph::parameters(), of which it takes the floats.
struct Trainables {
  /// From a list.
  Trainables(Vars list) : parameters(std::move(list)) {}
  /// From parameters in braces.
  Trainables(std::initializer_list<Var> list) : parameters(list) {}
  /// The float parameters among these, in the order of their names.
  Trainables(const std::map<std::string, Var>& by_name);

  /// The parameters.
  Vars parameters;
};

/// The base of all optimisers. To write your own, call add_state() in the constructor and override descent().
///
/// A step that throws changes nothing. No step moves a parameter that its Module has frozen, or advances its state.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// What it trains, in the order given.
  const Vars& parameters() const { return parameters_; }
  /// Every parameter that holds the optimiser's own state, in a fixed order: the rate, the schedule's count of steps,
  /// and then what it keeps for each of parameters(). Save and assign() these to resume.
  Vars state() const { return state_; }

  /// Updates each parameter that has a Var::grad(), and clears that.
  void step();
  /// Updates from one gradient for each of parameters(). One that is not defined() leaves its parameter alone.
  void step(const Vars& gradients);
  /// The Var::grad() of each of parameters(), which this clears: for changing them on their way to step().
  Vars take_gradients();

  /// The learning rate, before any schedule scales it.
  double rate() const { return rate_.item(); }
  /// Changes the learning rate, also for steps that are already compiled.
  void set_rate(double rate);
  /// Scales each step's rate by `schedule(steps taken under a schedule)`: see `<spool/schedules.hpp>`. A step from
  /// compile(f) notices, and compiles again.
  void set_schedule(Function schedule);

 protected:
  /// Throws unless these are distinct float parameters.
  Optimizer(Trainables trainables, double rate);

  /// A new parameter in state(), named after `owner` and on its device. It starts as `initial`, or else as zeros like
  /// `owner`.
  Var add_state(const Var& owner, std::string_view role, const Tensor& initial = {});

 private:
  /// Advances the state of parameter `index` with assign(), and gives what to subtract from it. `rate` is a float64
  /// scalar.
  virtual Var descent(std::size_t index, const Var& gradient, const Var& rate) = 0;
  Var advance_schedule();
  /// add_state() for state that is written only through assigned(), and so needs no copy to go back to.
  Var add_deferred_state(const Var& owner, std::string_view role, const Tensor& initial = {});
  /// Gives `value`, which `parameter` takes only when the whole step has been computed.
  Var assigned(const Var& parameter, Var value);
  friend class Sgd;
  friend class Adam;
  friend class RmsProp;

  Vars parameters_;
  Var rate_;
  Var scheduled_steps_;
  Vars state_;
  /// The state that descent() writes at once.
  Vars written_state_;
  std::vector<std::pair<Var, Var>> pending_;
  std::optional<Function> schedule_;
  Tensor revision_ = zeros({}, int64);
};

/// Options of Sgd. With no momentum it keeps no velocity.
struct SgdOptions {
  /// The learning rate.
  double rate = 0.01;
  /// The share of the velocity that a step keeps.
  double momentum = 0;
};

/// velocity = momentum · velocity + gradient; parameter -= rate · velocity. This is PyTorch's form.
class Sgd final : public Optimizer {
 public:
  /// Throws unless it is given distinct float parameters, and options that are in range.
  explicit Sgd(Trainables trainables, const SgdOptions& options = {});

 private:
  Var descent(std::size_t index, const Var& gradient, const Var& rate) override;

  double momentum_;
  Vars velocities_;
};

/// Options of Adam.
struct AdamOptions {
  /// The learning rate.
  double rate = 1e-3;
  /// The share of the mean gradient that a step keeps.
  double beta1 = 0.9;
  /// The share of the mean squared gradient that a step keeps.
  double beta2 = 0.999;
  /// Added to the root of the mean square.
  double epsilon = 1e-8;
};

/// Adam in PyTorch's form: epsilon is added after the bias correction, and each parameter counts its own steps.
class Adam : public Optimizer {
 public:
  /// Throws unless it is given distinct float parameters, and options that are in range.
  explicit Adam(Trainables trainables, const AdamOptions& options = {});

 protected:
  /// Adam's step, on which AdamW builds.
  Var descent(std::size_t index, const Var& gradient, const Var& rate) override;

 private:
  struct Moments {
    Var first;
    Var second;
    Var steps;
  };

  AdamOptions options_;
  std::vector<Moments> moments_;
};

/// Options of AdamW: those of Adam, and the decay.
struct AdamWOptions {
  /// The learning rate.
  double rate = 1e-3;
  /// The share of the mean gradient that a step keeps.
  double beta1 = 0.9;
  /// The share of the mean squared gradient that a step keeps.
  double beta2 = 0.999;
  /// Added to the root of the mean square.
  double epsilon = 1e-8;
  /// Each step also subtracts this times the rate times the parameter.
  double weight_decay = 0.01;
};

/// Adam that also subtracts rate · weight_decay · parameter, apart from the moments.
class AdamW final : public Adam {
 public:
  /// Throws unless it is given distinct float parameters, and options that are in range.
  explicit AdamW(Trainables trainables, const AdamWOptions& options = {});

 private:
  Var descent(std::size_t index, const Var& gradient, const Var& rate) override;

  double weight_decay_;
};

/// Options of RmsProp.
struct RmsPropOptions {
  /// The learning rate.
  double rate = 0.01;
  /// The share of the mean square that a step keeps.
  double alpha = 0.99;
  /// Added to the root of the mean square.
  double epsilon = 1e-8;
  /// The share of the velocity that a step keeps.
  double momentum = 0;
};

/// Divides the gradient by its running root mean square plus epsilon, and then steps like Sgd. This is PyTorch's form.
class RmsProp final : public Optimizer {
 public:
  /// Throws unless it is given distinct float parameters, and options that are in range.
  explicit RmsProp(Trainables trainables, const RmsPropOptions& options = {});

 private:
  Var descent(std::size_t index, const Var& gradient, const Var& rate) override;

  RmsPropOptions options_;
  Vars mean_squares_;
  Vars velocities_;
};

/// The gradients times min(1, limit / (norm + 1e-6)), as in PyTorch, where the Euclidean norm is that of them all
/// together, however large. An infinite element counts as the largest finite number, and a NaN makes every element NaN.
/// Any that are not defined() stay so.
Vars clip_gradient_norm(const Vars& gradients, double limit);

/// The gradients with each element limited to [-limit, limit].
Vars clip_gradient_values(const Vars& gradients, double limit);

}  // namespace spool
SPOOL_API_END
