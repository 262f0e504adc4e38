// Graphs: functions that have been recorded, and can be called, differentiated, compiled and saved.
#pragma once

#include <map>
#include <memory>
#include <spool/function.hpp>
#include <string>
#include <string_view>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct GraphData;
struct GraphAccess;
}  // namespace detail

/// The size of one axis of a graph's input or output: a number, or a name that is bound at each run.
class Size {
 public:
  /// A size that never changes.
  template <std::integral T>
  Size(T fixed) : fixed_(static_cast<std::int64_t>(fixed)) {}
  /// A size that each run takes from its inputs. Axes that have the same name must be equally long.
  Size(const char* name) : Size(std::string(name)) {}
  /// The same. Throws if the name is empty.
  Size(std::string name);

  /// Whether it is a number.
  bool is_fixed() const { return name_.empty(); }
  /// The number, where is_fixed().
  std::int64_t fixed() const { return fixed_; }
  /// The name, or "?" for a size that is computed at run time.
  const std::string& name() const { return name_; }

  /// Whether the two have the same number, or the same name.
  friend bool operator==(const Size&, const Size&) = default;

 private:
  std::int64_t fixed_ = 0;
  std::string name_;
};

/// An input or output of a graph: `{"x", float32, {"batch", 3}}`.
struct Port {
  /// The name by which files, the command line and errors know it.
  std::string name;
  /// The type of its elements.
  DType dtype = float32;
  /// A size for each axis. A scalar has none.
  std::vector<Size> shape;
};

/// A recorded function. Its structure never changes, and copies share it and its parameters.
class Graph {
 public:
  /// The inputs, in the order of a call's arguments.
  std::vector<Port> inputs() const;
  /// The outputs, in the order of a call's results.
  std::vector<Port> outputs() const;
  /// The operators that it applies. A loop or a branch counts as one.
  std::size_t node_count() const;

  /// The parameters by name. These are the values that a call uses, so training them trains the graph.
  std::map<std::string, Var> parameters() const;
  /// One parameter. Throws if there is none of that name.
  Var parameter(std::string_view name) const;

  /// The device that it runs on: the one given to to(), or else that of the parameters and tensors used while it was
  /// traced. A CPU graph with no parameters runs on its arguments' device.
  Device device() const;
  /// A copy that runs on `target`, with parameters of its own there.
  Graph to(Device target) const;

  /// Applies the nodes to one Var for each input, under whatever tapes and transforms are active. Throws unless each
  /// has its port's type and fits its shape.
  Vars operator()(const Vars& arguments) const;
  /// For a graph with one output: `graph(x, y)`.
  template <std::convertible_to<Var>... Arguments>
  Var operator()(const Arguments&... arguments) const {
    return detail::only_result((*this)(Vars{Var(arguments)...}));
  }

 private:
  friend struct detail::GraphAccess;
  explicit Graph(std::shared_ptr<const detail::GraphData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::GraphData> data_;
};

/// Records what `f` does to inputs of the given types. Parameters that it uses join the graph by reference, and other
/// tensors as copies. The outputs are called "output", or "output0", "output1"…, unless named here.
///
/// Throws if `f` reads a value, or if a name is empty or is given twice.
Graph trace(const Function& f, const std::vector<Port>& inputs, const std::vector<std::string>& output_names = {});

}  // namespace spool
SPOOL_API_END
