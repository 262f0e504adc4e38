// The inside of a Var.
//
// A Var is a tensor under zero or more tags. The outermost tag is (owner, slot): the never-reused id of an
// interpreter, and an index that means something to it. What lies under that tag is `layer->inner`, or the bare
// tensor if there is no layer. Ids grow with nesting, so they fall from the outermost tag inwards.
// A tag also names the thread that gave it. A parameter has no owner, and a layer that holds its name and gradient.
#pragma once

#include <mutex>
#include <spool/var.hpp>

#include "runtime/context.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {

struct Layer : Counted {
  enum class Kind { parameter, taped, dual, mapped };

  Layer(Kind layer_kind, Var beneath, Var carried = {})
      : kind(layer_kind), inner(std::move(beneath)), tangent(std::move(carried)) {}
  virtual ~Layer() = default;

  Kind kind;
  /// For `mapped`, the whole batch. For the others, the same value as the interpreters further out see it.
  Var inner;
  Var tangent;
};

struct ParameterCell final : Layer {
  explicit ParameterCell(std::string label) : Layer(Kind::parameter, {}), name(std::move(label)) {}

  std::string name;
  /// Set if it was imported from a file that does not say whether it is a weight or a fixed buffer.
  bool undecided = false;
  std::mutex gradient_mutex;
  Var gradient;
};

struct VarAccess {
  static const Tensor& tensor(const Var& var) { return var.tensor_; }
  static std::uint64_t owner(const Var& var) { return var.owner_; }
  static std::uint32_t slot(const Var& var) { return var.slot_; }
  static std::uint32_t thread(const Var& var) { return var.thread_; }
  static const Tensor& readable(const Var& var) { return var.readable(); }
  static Layer* layer(const Var& var) { return var.layer_.get(); }

  /// Takes over `layer`, which may be null.
  static Var make(Tensor tensor, std::uint64_t owner, std::uint32_t slot, Layer* layer) {
    Var var(std::move(tensor));
    var.layer_ = decltype(var.layer_)(layer);
    tag(var, owner, slot);
    return var;
  }
  /// For a Var with no tag yet.
  static void tag(Var& var, std::uint64_t owner, std::uint32_t slot) {
    var.owner_ = owner;
    var.slot_ = slot;
    var.thread_ = context.thread;
  }
  /// The same tags over an equal tensor.
  static Var over(const Var& var, const Tensor& tensor) {
    Var copy = var;
    copy.tensor_ = tensor;
    if (const Layer* old = layer(var); old && old->kind != Layer::Kind::parameter)
      copy.layer_ = decltype(copy.layer_)(new Layer(old->kind, over(old->inner, tensor), old->tangent));
    return copy;
  }
};

inline const Tensor& tensor_of(const Var& var) { return VarAccess::tensor(var); }
inline std::uint64_t owner_of(const Var& var) { return VarAccess::owner(var); }
inline std::uint32_t slot_of(const Var& var) { return VarAccess::slot(var); }
inline std::uint32_t thread_of(const Var& var) { return VarAccess::thread(var); }
inline Layer* layer_of(const Var& var) { return VarAccess::layer(var); }

/// Throws like Var::value().
inline void require_readable(const Var& var) { VarAccess::readable(var); }

/// The shape, symbols included.
inline const Shape& dims(const Var& var) { return tensor_of(var).shape(); }

/// Whether a Var is just its tensor.
inline bool is_plain(const Var& var) { return owner_of(var) == 0 && !layer_of(var); }

inline ParameterCell* cell_of(const Var& var) {
  return owner_of(var) == 0 ? static_cast<ParameterCell*>(layer_of(var)) : nullptr;
}
inline bool is_undecided(const Var& var) { return cell_of(var) && cell_of(var)->undecided; }

/// The value without its outermost tag. That leaves a traced or mapped value with no elements, so using it fails.
inline Var untagged(const Var& var) {
  const Layer* layer = layer_of(var);
  return layer && layer->kind != Layer::Kind::mapped ? layer->inner : Var(tensor_of(var));
}

}  // namespace spool::detail
