// How types, numbers and users' names are written in C.
#pragma once

#include <spool/dtype.hpp>
#include <string>
#include <string_view>

namespace spool::detail::c99 {

/// For example "int32_t".
std::string type_name(DType dtype);

/// What ends the names of a type's helpers and arena, such as "f32".
std::string type_tag(DType dtype);

/// A constant of the IR, exactly. Only a NaN's payload is lost.
std::string literal(DType dtype, std::int64_t bits);

/// `declaration[size] = {…};`. C has no empty arrays, so one with no elements gets a spare.
std::string array_definition(const std::string& declaration, DType dtype, const void* data, std::int64_t size);

/// ASCII letters, digits and single underscores, of bounded length. It may be empty or start with a digit.
std::string identifier_part(std::string_view name);

/// A comment on one line. Whatever could end it, or is not printable ASCII, is escaped.
std::string comment(std::string_view words);

}  // namespace spool::detail::c99
