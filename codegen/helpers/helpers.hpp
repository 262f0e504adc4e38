// The C functions that kernels share. A file gets only those that it calls.
//
// Kernels and helpers write a symbol of the file as @name, so that they need not know its prefix. One in capitals is
// a status. Any other is a helper, and ends in the tag of a type if it has a version for each: @divide_i32.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

namespace spool::detail::c99 {

struct Helper {
  std::string_view name;
  /// $T is the type, $S its tag, $F what ends its libm functions, and $L what starts its limits.
  std::string_view source;
};
using Helpers = std::span<const Helper>;

Helpers arithmetic_helpers();
Helpers array_helpers();
Helpers gamma_helpers();
Helpers matrix_helpers();
Helpers random_helpers();

/// The definition of a helper such as "divide_i32".
std::string helper_source(std::string_view name);

/// A file's functions, each after the helpers that it calls.
class Functions {
 public:
  explicit Functions(std::string prefix) : prefix_(std::move(prefix)) {}

  /// The name with the prefix, which is in capitals if the name is. One that the system's headers have gets a final _.
  std::string symbol(const std::string& name) const;
  /// Gives each @name its prefix, and adds the helpers among them.
  std::string resolve(std::string_view source);

  void add(const std::string& definition) { definitions_ += definition; }
  const std::string& str() const { return definitions_; }

 private:
  std::string prefix_, definitions_;
  std::set<std::string> helpers_;
};

}  // namespace spool::detail::c99
