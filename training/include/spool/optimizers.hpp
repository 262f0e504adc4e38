// Gradient descent. All of an optimiser's state is held in parameters, so a whole training step can be compiled.
#pragma once

#include <map>
#include <spool/var.hpp>
#include <string>
#include <vector>

namespace spool {

/// What an optimiser trains: a Vars, parameters in braces, or Graph::parameters(), of which it takes the floats.
struct Trainables {
  Trainables(Vars list) : parameters(std::move(list)) {}
  Trainables(std::initializer_list<Var> list) : parameters(list) {}
  Trainables(const std::map<std::string, Var>& by_name);

  Vars parameters;
};

class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  const Vars& parameters() const { return parameters_; }

  /// Updates each parameter that has a Var::grad(), and clears that.
  void step();
  /// Updates from one gradient for each of parameters(). One that is not defined() leaves its parameter alone.
  void step(const Vars& gradients);

  double rate() const { return rate_.item(); }
  /// Changes the learning rate, also for steps that are already compiled.
  void set_rate(double rate);

 protected:
  /// Throws unless these are distinct float parameters.
  Optimizer(Trainables trainables, double rate);

 private:
  /// Advances the state of parameter `index`, and gives what to subtract from it. `rate` is a float64 scalar.
  virtual Var descent(std::size_t index, const Var& gradient, const Var& rate) = 0;

  Vars parameters_;
  Var rate_;
};

struct SgdOptions {
  double rate = 0.01;
  double momentum = 0;
};

/// velocity = momentum · velocity + gradient; parameter -= rate · velocity. This is PyTorch's form.
class Sgd final : public Optimizer {
 public:
  explicit Sgd(Trainables trainables, const SgdOptions& options = {});

 private:
  Var descent(std::size_t index, const Var& gradient, const Var& rate) override;

  double momentum_;
  Vars velocities_;
};

struct AdamOptions {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

/// Adam in PyTorch's form: epsilon is added after the bias correction, and each parameter counts its own steps.
class Adam final : public Optimizer {
 public:
  explicit Adam(Trainables trainables, const AdamOptions& options = {});

 private:
  struct Moments {
    Var first;
    Var second;
    Var steps;
  };

  Var descent(std::size_t index, const Var& gradient, const Var& rate) override;

  AdamOptions options_;
  std::vector<Moments> moments_;
};

}  // namespace spool
