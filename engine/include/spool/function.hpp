// The type of the functions that transforms take and give.
#pragma once

#include <functional>
#include <spool/var.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

SPOOL_API_BEGIN
namespace spool {

namespace detail {

inline constexpr std::size_t kMaxArity = 12;

template <class Result>
Vars to_vars(Result&& result) {
  using Plain = std::remove_cvref_t<Result>;
  if constexpr (std::is_same_v<Plain, Vars>) {
    return std::forward<Result>(result);
  } else if constexpr (std::is_convertible_v<Result, Var>) {
    return {Var(std::forward<Result>(result))};
  } else {
    return std::apply([](const auto&... items) { return Vars{items...}; }, result);
  }
}

[[noreturn]] void throw_wrong_arity(std::size_t expected, std::size_t given);
Var only_result(Vars results);

/// Calls `f` with the list spread over as many parameters as it has.
template <class F, class... Spread>
Vars call_spread(F& f, const Vars& arguments, const Spread&... spread) {
  constexpr std::size_t kCount = sizeof...(Spread);
  if constexpr (std::is_invocable_v<F&, const Spread&...>) {
    if (arguments.size() != kCount) throw_wrong_arity(kCount, arguments.size());
    if constexpr (std::is_void_v<std::invoke_result_t<F&, const Spread&...>>) {
      f(spread...);
      return {};
    } else {
      return to_vars(f(spread...));
    }
  } else {
    static_assert(kCount < kMaxArity, "a Function takes a Vars, or up to twelve parameters of type Var");
    return call_spread(f, arguments, spread..., kCount < arguments.size() ? arguments[kCount] : Var());
  }
}

/// Whether F takes a list. It tests with a braced list, from which a generic lambda deduces nothing: passing a Vars
/// would instantiate the lambda's body, and could be a hard error.
template <class F>
concept TakesList = requires(F f) {
  f({Var(), Var()});
};

}  // namespace detail

/// Any callable from Vars to Vars: what transforms take and give.
///
/// It wraps a callable whose parameters are `Var`s or one `Vars`, and which returns a `Var`, a `Vars`, a pair,
/// tuple or array of them, or nothing.
class Function {
 public:
  /// Keeps a copy of `f`. A call throws if its number of arguments is not that of `f`.
  template <class F>
  requires(!std::is_same_v<F, Function> && !std::is_convertible_v<F, Var>) Function(F f)
      : call_([f = std::move(f)](const Vars& arguments) mutable {
          if constexpr (!detail::TakesList<F>) {
            return detail::call_spread(f, arguments);
          } else if constexpr (std::is_void_v<decltype(f(arguments))>) {
            f(arguments);
            return Vars();
          } else {
            return detail::to_vars(f(arguments));
          }
        }) {}

  /// A list in, a list out: `f({a, b})`.
  Vars operator()(const Vars& arguments) const { return call_(arguments); }
  /// For a function with one result: `f(a, b)`.
  template <std::convertible_to<Var>... Arguments>
  Var operator()(const Arguments&... arguments) const {
    return detail::only_result(call_({Var(arguments)...}));
  }

 private:
  std::function<Vars(const Vars&)> call_;
};

}  // namespace spool
SPOOL_API_END
