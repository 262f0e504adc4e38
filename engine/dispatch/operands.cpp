#include "dispatch/operands.hpp"

#include "dispatch/interpreter.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {

struct OperandAccess {
  static Site site(const Operand& operand) { return {operand.file_, operand.line_}; }
  static Site site(const Operands& operands) { return operands.site_; }
  static const Vars& vars(const Operands& operands) { return operands.vars_; }

  static const Tensor* tensor(const Operand& operand) {
    if (operand.kind_ == Operand::Kind::var) return &tensor_of(*operand.held_.var);
    return operand.kind_ == Operand::Kind::tensor ? operand.held_.tensor : nullptr;
  }
  static DType natural(const Operand& operand) { return operand.dtype_; }

  static Var resolve(const Operand& operand, const OpDef* op, DType dtype) {
    using Kind = Operand::Kind;
    const auto& [held, kind] = std::pair(operand.held_, operand.kind_);
    if (kind == Kind::var) return *held.var;
    if (kind == Kind::tensor) return *held.tensor;
    if (is_float(dtype)) {
      const double number = kind == Kind::real      ? held.real
                            : kind == Kind::integer ? static_cast<double>(held.integer)
                                                    : static_cast<double>(static_cast<std::uint64_t>(held.integer));
      return visit_float(dtype, [number]<class T>(T) { return scalar(static_cast<T>(number)); });
    }
    if (kind == Kind::real) return exact_scalar(*op, held.real, dtype);
    if (dtype == operand.dtype_) return scalar(held.integer).cast(dtype);
    return exact_scalar(*op, held.integer, dtype);
  }
};

namespace {

// The type that C++ numbers among the operands are converted to: that of the first tensor, or if there is none the
// widest of their own types.
DType shared_type(const OpDef& op, std::initializer_list<const Operand*> operands) {
  DType widest = boolean;
  std::size_t i = 0;
  for (const Operand* operand : operands) {
    if (!op.typed.has(i++)) continue;
    if (const Tensor* tensor = OperandAccess::tensor(*operand)) return tensor->defined() ? tensor->dtype() : float64;
    const DType own = OperandAccess::natural(*operand);
    if (own == float64 || (widest != float64 && index_of(own) < index_of(widest))) widest = own;
  }
  return widest;
}

}  // namespace

Tensor exact_scalar(const OpDef& op, const AttrValue& number, DType dtype) {
  const auto hold = [&]<class From>(From value) {
    return visit(dtype, [&]<class To>(To) {
      const To held = convert<To>(value);
      // 2⁶³ saturates to the largest int64, which rounds back to it.
      const bool too_large = std::is_floating_point_v<From> && static_cast<double>(value) >= 0x1p63;
      if (!is_float(dtype) && (too_large || convert<From>(held) != value)) {
        fail("{}: {} cannot hold the number {}", describe_place(op), dtype, value);
      }
      return scalar(held);
    });
  };
  const auto* whole = std::get_if<std::int64_t>(&number);
  return whole ? hold(*whole) : hold(std::get<double>(number));
}

Var var_of(const Operand& operand) {
  note_site(OperandAccess::site(operand));
  return OperandAccess::resolve(operand, nullptr, OperandAccess::natural(operand));
}

DType dtype_of_operand(const Operand& operand) {
  const Tensor* tensor = OperandAccess::tensor(operand);
  return tensor && tensor->defined() ? tensor->dtype() : OperandAccess::natural(operand);
}

const Vars& vars_of(const Operands& operands) {
  note_site(OperandAccess::site(operands));
  return OperandAccess::vars(operands);
}

Var invoke(const OpDef& op, std::initializer_list<const Operand*> operands, const Attrs& attrs) {
  note_site(OperandAccess::site(**operands.begin()));
  const DType shared = shared_type(op, operands);
  SmallVector<Var, 3> inputs;
  for (const Operand* operand : operands) {
    const DType dtype = op.typed.has(inputs.size()) ? shared : OperandAccess::natural(*operand);
    inputs.push_back(OperandAccess::resolve(*operand, &op, dtype));
  }
  return op(inputs, attrs);
}

Var invoke(const OpDef& op, std::initializer_list<const Operand*> operands) { return invoke(op, operands, {}); }

}  // namespace spool::detail
