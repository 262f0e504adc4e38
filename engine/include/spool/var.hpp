// The values that operators take and give, and trainable parameters.
#pragma once

#include <spool/tensor.hpp>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct Wrapper;
struct VarAccess;
void destroy_wrapper(Counted* wrapper) noexcept;
}  // namespace detail

class Index;

/// A value in an expression: a tensor, and what the active tapes and transforms know about it.
/// Vars are cheap to copy, and do not own the operators that made them.
class Var {
 public:
  /// No value. Assign one before use.
  Var() = default;
  /// A constant that shares its elements with `tensor`.
  Var(Tensor tensor) : tensor_(std::move(tensor)) {}
  /// Whether this handle holds a value.
  bool defined() const { return tensor_.defined(); }

  /// The type of the elements. It is known while tracing too.
  DType dtype() const { return tensor_.dtype(); }
  /// The number of axes. It is known while tracing too.
  int rank() const { return tensor_.rank(); }
  /// The shape. Throws while tracing if a size is only known at run time: use shape_of() there.
  const Shape& shape() const;
  /// The size of one axis. Throws like shape().
  std::int64_t size(int axis) const;

  /// Where the elements are. A traced value has none, and gives the CPU.
  Device device() const;
  /// The same value on `target`. Gradients flow back through this. A trace records nothing for it.
  Var to(Device target) const;

  /// The elements, contiguous, on device(). They stay valid at least as long as this Var, or for a parameter until it
  /// is assigned. Throws while tracing, because a value that was read would be frozen into the graph.
  Tensor value() const;
  /// The only element, converted to T. Throws unless there is exactly one, and like value().
  template <Element T = double>
  T item() const {
    return readable().item<T>();
  }
  /// All elements in row-major order, converted to T. Throws like value().
  template <Element T = double>
  std::vector<T> to_vector() const {
    return readable().to_vector<T>();
  }

  // Indexing applies operators, so Index does the work. These are templates only so that it may be incomplete here.
  /// NumPy's basic indexing on the first axis: `x[2]`, `x[Range(1, -1)]`.
  template <class I = Index>
  Var operator[](const std::type_identity_t<I>& index) const {
    return I::select(*this, {index});
  }
  /// NumPy's basic indexing on several axes: `x[{all, 0}]`, `x[{ellipsis, Range(0, 3)}]`.
  template <class I = Index>
  Var operator[](std::initializer_list<std::type_identity_t<I>> indices) const {
    return I::select(*this, indices);
  }

  /// Whether parameter() made this Var.
  bool is_parameter() const;
  /// A parameter's name, which may be empty.
  const std::string& name() const;
  /// Overwrites a parameter. Values that were taken from it before, views included, stay as they were. While tracing,
  /// the write becomes part of the graph. Throws unless this is a parameter, and `value` has its type and shape.
  void assign(const Var& value) const;
  /// What Tape::backward has accumulated for a parameter: not defined() until then.
  Var grad() const;
  /// Forgets the accumulated gradient.
  void clear_grad() const;

 private:
  friend struct detail::VarAccess;

  /// The tensor with any strides. Throws like value().
  const Tensor& readable() const;

  Tensor tensor_;
  detail::Shared<detail::Wrapper, detail::destroy_wrapper> wrapper_;
  std::uint64_t owner_ = 0;
  std::uint32_t slot_ = 0;
  std::uint32_t thread_ = 0;
};

/// The arguments or the results of a function.
using Vars = std::vector<Var>;

/// A trainable value, starting as a copy of `initial`. Every tape tracks it, and trace() stores it in the graph
/// under `name`. Copies of the result are the same parameter.
Var parameter(const Var& initial, std::string name = {});

/// The elements, or the type and shape of a Var that has none yet.
std::string to_string(const Var& var);
/// Writes what to_string() gives.
std::ostream& operator<<(std::ostream& stream, const Var& var);

}  // namespace spool
SPOOL_API_END
