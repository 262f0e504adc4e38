// Access to the private parts of a Var.
//
// A Var is a tensor with zero or more tags. The outermost tag is (owner, slot): the id of an interpreter, and an index
// whose meaning is up to that interpreter. Removing the tag gives `wrapper->inner`, or the plain tensor if there is no
// wrapper. Interpreter ids are never reused and grow with nesting, so they decrease from the outermost tag inwards. A
// tag also records the thread that added it. A parameter has no owner, and its wrapper holds its name and gradient.
#pragma once

#include <mutex>
#include <optional>
#include <spool/var.hpp>

#include "runtime/context.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {

struct Wrapper : Counted {
  enum class Kind { parameter, taped, dual, mapped };

  Wrapper(Kind wrapper_kind, Var beneath, Var carried = {})
      : kind(wrapper_kind), inner(std::move(beneath)), tangent(std::move(carried)) {}
  virtual ~Wrapper() = default;

  Kind kind;
  /// For `mapped`, the whole batch. For the others, the same value as the interpreters further out see it.
  Var inner;
  Var tangent;
};

struct ParameterCell final : Wrapper {
  explicit ParameterCell(std::string label) : Wrapper(Kind::parameter, {}), name(std::move(label)) {}

  std::string name;
  /// Set if it was imported from a file that does not say whether it is a weight or a fixed buffer.
  bool undecided = false;
  /// The half type that it was widened from, if it was. Files keep it in that type for as long as that loses nothing.
  std::optional<DType> stored_as;
  std::mutex gradient_mutex;
  Var gradient;
};

struct VarAccess {
  static const Tensor& tensor(const Var& var) { return var.tensor_; }
  static std::uint64_t owner(const Var& var) { return var.owner_; }
  static std::uint32_t slot(const Var& var) { return var.slot_; }
  static std::uint32_t thread(const Var& var) { return var.thread_; }
  static const Tensor& readable(const Var& var) { return var.readable(); }
  static Wrapper* wrapper(const Var& var) { return var.wrapper_.get(); }

  /// Takes over `wrapper`, which may be null.
  static Var make(Tensor tensor, std::uint64_t owner, std::uint32_t slot, Wrapper* wrapper) {
    Var var(std::move(tensor));
    var.wrapper_ = decltype(var.wrapper_)(wrapper);
    tag(var, owner, slot);
    return var;
  }
  /// For a Var with no tag yet.
  static void tag(Var& var, std::uint64_t owner, std::uint32_t slot) {
    var.owner_ = owner;
    var.slot_ = slot;
    var.thread_ = context.thread;
  }
  /// `var` with the same tags, but with its tensor replaced by one that has equal elements.
  static Var over(const Var& var, const Tensor& tensor) {
    Var copy = var;
    copy.tensor_ = tensor;
    if (const Wrapper* old = wrapper(var); old && old->kind != Wrapper::Kind::parameter)
      copy.wrapper_ = decltype(copy.wrapper_)(new Wrapper(old->kind, over(old->inner, tensor), old->tangent));
    return copy;
  }
};

inline const Tensor& tensor_of(const Var& var) { return VarAccess::tensor(var); }
inline std::uint64_t owner_of(const Var& var) { return VarAccess::owner(var); }
inline std::uint32_t slot_of(const Var& var) { return VarAccess::slot(var); }
inline std::uint32_t thread_of(const Var& var) { return VarAccess::thread(var); }
inline Wrapper* wrapper_of(const Var& var) { return VarAccess::wrapper(var); }

/// Throws like Var::value().
inline void require_readable(const Var& var) { VarAccess::readable(var); }

/// The shape, symbols included.
inline const Shape& dims(const Var& var) { return tensor_of(var).shape(); }

/// Whether a Var is just its tensor.
inline bool is_plain(const Var& var) { return owner_of(var) == 0 && !wrapper_of(var); }

inline ParameterCell* cell_of(const Var& var) {
  return owner_of(var) == 0 ? static_cast<ParameterCell*>(wrapper_of(var)) : nullptr;
}
inline bool is_undecided(const Var& var) { return cell_of(var) && cell_of(var)->undecided; }

/// The value without its outermost tag. That leaves a traced or mapped value with no elements, so using it fails.
inline Var untagged(const Var& var) {
  const Wrapper* wrapper = wrapper_of(var);
  return wrapper && wrapper->kind != Wrapper::Kind::mapped ? wrapper->inner : Var(tensor_of(var));
}

}  // namespace spool::detail
