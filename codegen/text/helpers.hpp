// The C functions that kernels share. A file gets only those that it calls.
//
// Kernels and helpers write a symbol of the file as @name, so that they need not know its prefix. One in capitals is
// a status. Any other is a helper, and ends in the tag of a type if it has a version for each: @divide_i32.
#pragma once

#include <string>
#include <string_view>

namespace spool::detail::c99 {

/// The definition of a helper such as "divide_i32".
std::string helper_source(std::string_view name);

/// `source` with every `from` replaced.
std::string replace_all(std::string source, std::string_view from, std::string_view to);

}  // namespace spool::detail::c99
