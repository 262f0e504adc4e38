// A rule gives one spool operator its ONNX form. It emits ONNX nodes, or applies simpler spool operators, which come
// to their own rules in turn. It refuses a node by throwing any Error.
//
// Where ONNX Runtime's CPU provider has no kernel for a type, or one that loses precision or NaN, a rule prefers a
// longer form that gives spool's values.
#pragma once

#include "core/shapes.hpp"
#include "export/builder.hpp"

namespace spool::detail::exporting {

/// The opset that models are written in.
inline constexpr std::int64_t kOpset = 21;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A call, as its rule sees it.
struct Export : Call {
  Builder& builder;
  Types results = {};

  /// An ONNX node whose outputs are those of the call.
  Vars as(std::string_view name, const Vars& arguments, Attrs attributes = {}) const {
    return builder.emit(name, arguments, results, std::move(attributes));
  }
  /// An ONNX node on the way there.
  Var emit(std::string_view name, const Vars& arguments, const Type& result, Attrs attributes = {}) const {
    return builder.emit(name, arguments, {result}, std::move(attributes))[0];
  }
  /// An input that is a list of integers, as the int64 vector that ONNX wants.
  Var list(std::size_t i) const { return cast(rank(i) == 1 ? inputs[i] : unsqueeze(inputs[i], {0}), int64); }
  /// A list that is either input `i` or the attribute `name`. Not defined() if it is neither.
  Var list(std::size_t i, std::string_view name) const {
    return i < size() ? list(i) : has(name) ? Var(to_tensor(integers(name))) : Var();
  }
};

/// What a rule gives: one Var, or a Var for each output.
struct Outputs : Vars {
  Outputs(Var only) : Vars{std::move(only)} {}
  Outputs(Vars all) : Vars(std::move(all)) {}
};

using Translate = Outputs (*)(const Export& node);
using Rules = std::vector<std::pair<std::string_view, Translate>>;

/// The ONNX operator of the same name, with no attributes.
inline Outputs same(const Export& node) { return node.as(node.op.name, node.from(0)); }
/// The ONNX operator of the same name, with the attributes of its row in the operator table.
Outputs mapped(const Export& node);
/// The operator's own lowering.
inline Outputs lowered(const Export& node) { return lower(node); }

inline bool is_constant(const Var& var) { return !is_abstract(tensor_of(var)); }
inline bool has_ties(const OpDef& op) {
  return std::any_of(op.attrs.begin(), op.attrs.end(), [](const AttrSpec& spec) { return spec.name == "ties"; });
}
inline Var is_nan(const Var& x) { return x != x; }

/// Every rule, by operator.
const std::map<std::string_view, Translate>& rules();

Rules elementwise_rules();
Rules function_rules();
Rules narrow_rules();
Rules reduction_rules();
Rules shape_rules();
Rules network_rules();
Rules control_rules();
/// These two come last, in this order, and apply only to operators that have no rule yet.
Rules mapped_rules();
Rules definition_rules();

}  // namespace spool::detail::exporting
