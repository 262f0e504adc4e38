// The parameter types through which operators accept Vars, tensors and plain numbers alike.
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
  /// Refers to a Var.
  Operand(const Var& var, detail::Site site = detail::Site::here())
      : Operand({.var = &var}, Kind::var, float64, site) {}
  /// Refers to a Tensor, which is a constant.
  Operand(const Tensor& tensor, detail::Site site = detail::Site::here())
      : Operand({.tensor = &tensor}, Kind::tensor, float64, site) {}
  /// Holds a number. The operator throws if the type of the tensors beside it is an integer type that cannot hold it.
  template <std::floating_point T>
  Operand(T number, detail::Site site = detail::Site::here())
      : Operand({.real = static_cast<double>(number)}, Kind::real, std::is_same_v<T, float> ? float32 : float64, site) {
  }
  /// The same for an integer or a bool.
  template <std::integral T>
  Operand(T number, detail::Site site = detail::Site::here())
      : Operand({.integer = static_cast<std::int64_t>(number)}, std::is_signed_v<T> ? Kind::integer : Kind::natural,
                std::is_same_v<T, bool> ? boolean : int64, site) {}

 private:
  friend struct detail::OperandAccess;

  enum class Kind : std::uint8_t { var, tensor, real, integer, natural };
  union Held {
    const Var* var;
    const Tensor* tensor;
    double real;
    std::int64_t integer;
  };
  Operand(Held held, Kind kind, DType dtype, detail::Site site)
      : held_(held), file_(site.file), line_(site.line), kind_(kind), dtype_(dtype) {}

  // Every use of an operator builds these, so they take only three stores.
  Held held_;
  const char* file_;
  int line_;
  Kind kind_;
  DType dtype_;
  std::uint16_t padding_ = 0;
};

/// The parameter type of operators on a list: a Vars, or Vars in braces.
class Operands {
 public:
  /// From a list.
  Operands(Vars vars, detail::Site site = detail::Site::here()) : vars_(std::move(vars)), site_(site) {}
  /// From Vars in braces, as in `concat({a, b})`.
  Operands(std::initializer_list<Var> vars, detail::Site site = detail::Site::here()) : vars_(vars), site_(site) {}

 private:
  friend struct detail::OperandAccess;

  Vars vars_;
  detail::Site site_;
};

}  // namespace spool
SPOOL_API_END
