// A callback that is only called before its receiver returns.
#pragma once

#include <type_traits>
#include <utility>

namespace spool::detail {

template <class Signature>
class FunctionRef;

/// Refers to a callable, as C++26's std::function_ref does. It is for parameters: the callable must outlive it.
///
/// A std::function would allocate, and would add code to copy, destroy and name each of hundreds of lambdas.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  FunctionRef() = default;
  template <class F>
  requires std::is_invocable_r_v<Result, const F&, Arguments...> FunctionRef(const F& f)
      : callable_(&f), call_([](const void* callable, Arguments... arguments) {
          return static_cast<Result>((*static_cast<const F*>(callable))(std::forward<Arguments>(arguments)...));
        }) {}

  explicit operator bool() const { return call_ != nullptr; }
  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  const void* callable_ = nullptr;
  Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace spool::detail
