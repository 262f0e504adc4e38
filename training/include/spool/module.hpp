// The named parameters of a model, how they start, and the switches that its layers obey.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <spool/device.hpp>
#include <spool/var.hpp>
#include <string>
#include <string_view>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct ModuleTree;
}

/// How many inputs feed one output of a layer, and how many outputs one input feeds.
struct Fans {
  /// The inputs that feed one output.
  double in = 1;
  /// The outputs that one input feeds.
  double out = 1;
};

/// Makes a parameter's first value from a random key. The result is cast to the model's type.
using Initializer = std::function<Var(const Var& key, const Shape& shape, Fans fans)>;

/// The usual initialisers.
namespace init {

/// Every element is `value`.
Initializer constant(double value);
/// On [-bound, bound).
Initializer uniform(double bound);
/// With mean 0.
Initializer normal(double deviation = 1);
/// Within ±1 / √in: PyTorch's default for linear and convolutional layers.
Initializer fan_in_uniform();
/// Uniform, with variance 2 / (in + out), for tanh and sigmoid. Also known as Xavier's.
Initializer glorot_uniform();
/// Normal, with the same variance.
Initializer glorot_normal();
/// Uniform, with variance 2 / in, for relu. Also known as Kaiming's.
Initializer he_uniform();
/// Normal, with the same variance.
Initializer he_normal();

}  // namespace init

/// Options of a whole model.
struct ModuleOptions {
  /// Together with a parameter's full name, this decides its first value.
  std::int64_t seed = 0;
  /// The float type of the parameters.
  DType dtype = float32;
  /// Where the parameters live. Their first values are the same on every device.
  Device device = {};
};

/// A model, or a named part of one: `model / "encoder" / "norm"` holds the parameters "encoder.norm.…".
/// It is a handle, so copies share everything.
class Module {
 public:
  /// A new model with no parameters, in training mode.
  Module() : Module(ModuleOptions()) {}
  /// The same with a seed, a type and a device.
  explicit Module(const ModuleOptions& options);

  /// The part of that name, which may have dots. A new part starts with this one's switches.
  Module operator/(std::string_view name) const;
  /// The full name, which is empty for the whole model.
  const std::string& name() const { return name_; }
  /// The float type of the whole model.
  DType dtype() const;
  /// The device of the whole model.
  Device device() const;

  /// Every parameter in this part by its full name, running statistics and random keys included.
  std::map<std::string, Var> parameters() const;
  /// Those that an optimiser should get: neither frozen, nor made by add_state().
  Vars trainable() const;
  /// The parameter with this name within the part. Throws if there is none.
  Var parameter(std::string_view name) const;

  /// Copies of the values of parameters(), on device().
  std::map<std::string, Tensor> snapshot() const;
  /// Overwrites every one of parameters(), from any device. Throws and changes nothing, unless names, types and shapes
  /// all match.
  void restore(const std::map<std::string, Tensor>& values) const;

  /// Sets the mode that Dropout and BatchNorm obey.
  ///
  /// The switches apply to this part and all within it. A function from compile(f) that uses the model notices a
  /// change, and compiles again. A Graph or a Plan keeps the switches that it was traced with, but one traced in
  /// training mode also records its evaluation_graph().
  void train() const;
  /// Sets evaluation mode, in which dropout is off and batch norm uses its running statistics.
  void eval() const;
  /// False after eval().
  bool training() const;
  /// No gradient reaches a frozen parameter, and no optimiser moves it. Throws if the part has no parameters, as after
  /// a misspelling.
  void freeze() const;
  /// Undoes freeze().
  void unfreeze() const;
  /// True after freeze().
  bool frozen() const;

  /// For writing layers: adds a trained parameter. Throws if the name is taken.
  void add(std::string_view name, const Shape& shape, const Initializer& initializer, Fans fans = {}) const;
  /// Adds a parameter that the layer itself updates with assign(), and that no gradient reaches.
  void add_state(std::string_view name, const Var& initial) const;
  /// A parameter as a forward pass should read it: with its gradient stopped unless it is trainable.
  Var operator[](std::string_view name) const;
  /// A random key that depends only on the seed and on this part's name.
  Var key() const;

 private:
  std::shared_ptr<detail::ModuleTree> tree_;
  std::string name_;
};

}  // namespace spool
SPOOL_API_END
