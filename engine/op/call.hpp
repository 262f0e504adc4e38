// One application of an operator, as its hooks see it.
#pragma once

#include <span>

#include "op/attributes.hpp"
#include "op/origin.hpp"
#include "op/var_access.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

struct OpDef;

using Types = SmallVector<Type, 1>;

struct Call {
  const OpDef& op;
  std::span<const Var> inputs;
  const Attrs& attrs;
  std::size_t outputs = 1;

  std::size_t size() const { return inputs.size(); }
  const Var& operator[](std::size_t i) const { return inputs[i]; }
  /// The inputs from `first` on.
  Vars from(std::size_t first) const { return {inputs.begin() + static_cast<std::ptrdiff_t>(first), inputs.end()}; }

  DType dtype(std::size_t i = 0) const { return header(tensor_of(inputs[i])).dtype; }
  const Shape& shape(std::size_t i = 0) const { return dims(inputs[i]); }
  const Shape& strides(std::size_t i = 0) const { return header(tensor_of(inputs[i])).strides; }
  std::int64_t rank(std::size_t i = 0) const { return std::ssize(shape(i)); }
  Type type(std::size_t i = 0) const { return {dtype(i), shape(i)}; }

  /// The elements of an input that is a short list of integers, with symbols for those not known yet.
  Shape integers_in(std::size_t i) const;

  /// Whether the attribute was given or has a default.
  bool has(std::string_view name) const;
  bool flag(std::string_view name) const { return std::get<bool>(attr(name)); }
  std::int64_t integer(std::string_view name) const { return std::get<std::int64_t>(attr(name)); }
  double number(std::string_view name) const;
  const std::string& text(std::string_view name) const { return std::get<std::string>(attr(name)); }
  const Shape& integers(std::string_view name) const { return std::get<Shape>(attr(name)); }
  const Subgraph& graph(std::string_view name) const { return std::get<Subgraph>(attr(name)); }
  const AttrValue& attr(std::string_view name) const;

  /// `axis` counted from the front, after checking it against `rank`.
  std::int64_t resolve(std::int64_t axis, std::int64_t rank) const;
  /// The attribute "axis", resolved against the first input.
  std::int64_t axis() const { return resolve(integer("axis"), rank()); }

  /// Applies the same operator and attributes to other inputs.
  Vars with_inputs(std::span<const Var> others) const;

  /// Throws an Error that starts with the user's operator and node.
  template <class... Arguments>
  [[noreturn]] void fail(std::string_view pattern, const Arguments&... arguments) const {
    fail_substituted(pattern, {TextArgument(arguments)...});
  }
  template <class... Arguments>
  void require(bool condition, std::string_view pattern, const Arguments&... arguments) const {
    if (!condition) fail(pattern, arguments...);
  }
  [[noreturn]] void fail_because(const std::string& reason) const;
  [[noreturn]] void fail_substituted(std::string_view pattern, std::initializer_list<TextArgument> arguments) const;
};

/// A call as its reverse rule sees it. Values that the operator did not ask to save have the right type and shape, but
/// not their elements.
struct Backward : Call {
  std::span<const Var> results;
  /// One for each result. Those that are not defined() are zero.
  std::span<const Var> cotangents;
  std::span<const bool> wanted;

  const Var& result() const { return results[0]; }
  const Var& cotangent() const { return cotangents[0]; }
};

/// A call under vmap. A mapped input has the batch as an extra first axis.
struct Batched : Call {
  std::span<const bool> mapped;
  /// The size of the batch, as an int64 vector of one element.
  const Var& count;
};

}  // namespace spool::detail
