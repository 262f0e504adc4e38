// The short integer lists that nodes take as sizes, axes and bounds, and what is known of them while importing.
#pragma once

#include "import/rule.hpp"
#include "runtime/function_ref.hpp"

namespace spool::detail::onnx {

/// An input that is a setting: a plain constant if it is known, so that what is computed from it is known too.
Var setting_input(const OnnxNode& node, std::size_t i);

/// A value of one element, with rank 0.
Var single_element(const Var& value);

/// A list that older versions take as the attribute `name`, and newer ones as input `i`. Not defined() if absent.
Var attribute_or_input(OnnxNode& node, std::string_view name, std::size_t i);

/// The elements of an integer scalar or short vector, with symbols for those unknown. Nothing if all is unknown.
std::optional<Shape> traced_integers(const Var& list);

/// Calls `along` with the axis that an input gives. If that is known only at run time, the graph computes the result
/// for each of the `rank` axes, which must all have one shape, and then selects one.
Var along_axis_input(const Var& axis, int rank, FunctionRef<Var(int)> along);

struct NamedList {
  std::string_view name;
  Var list;
};

/// Applies an operator that takes its lists as attributes or as trailing inputs. Those that can be are attributes.
Var apply_with_lists(const OpDef& op, const Var& x, std::vector<NamedList> lists, Attrs attrs = {});

}  // namespace spool::detail::onnx
