#pragma once

#include <initializer_list>
#include <spool/var.hpp>
#include <type_traits>

SPOOL_API_BEGIN
namespace spool {

namespace detail {

/// A line of the caller's source. Default arguments are evaluated where the call is written.
struct Site {
  const char* file = nullptr;
  int line = 0;

  static constexpr Site here(const char* file = SPOOL_CALLER_FILE, int line = SPOOL_CALLER_LINE) {
    return {file, line};
  }
};

struct OperandAccess;

}  // namespace detail

/// The parameter type of operators: a Var, a Tensor or a C++ number, which adopts the type of the tensors beside
/// it. An Operand only refers to its argument, so never store one.
class Operand {
 public:
  Operand(const Var& var, detail::Site site = detail::Site::here()) : var_(&var), site_(site) {}
  Operand(const Tensor& tensor, detail::Site site = detail::Site::here()) : tensor_(&tensor), site_(site) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number, detail::Site site = detail::Site::here())
      : real_(static_cast<double>(number)), site_(site) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<std::int64_t>(number);
      natural_ = std::is_same_v<T, bool> ? boolean : int64;
    } else {
      natural_ = std::is_same_v<T, float> ? float32 : float64;
    }
  }

 private:
  friend struct detail::OperandAccess;

  const Var* var_ = nullptr;
  const Tensor* tensor_ = nullptr;
  double real_ = 0;
  std::int64_t integer_ = 0;
  DType natural_ = float64;
  detail::Site site_;
};

/// The parameter type of operators on a list: a Vars, or Vars in braces.
class Operands {
 public:
  Operands(Vars vars, detail::Site site = detail::Site::here()) : vars_(std::move(vars)), site_(site) {}
  Operands(std::initializer_list<Var> vars, detail::Site site = detail::Site::here()) : vars_(vars), site_(site) {}

 private:
  friend struct detail::OperandAccess;

  Vars vars_;
  detail::Site site_;
};

namespace detail {

struct OpDef;

/// Applies an operator that has one output, with its attributes at their defaults.
Var invoke(const OpDef& op, std::initializer_list<const Operand*> operands);

}  // namespace detail

}  // namespace spool
SPOOL_API_END
