#include <spool/detail/source_line.hpp>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr const char* kWhileTracing = "under trace, compile, vmap or scan, where it stands for many values";

std::string prefix(const SourceLine& place) {
  if (!place.file) return {};
  std::string_view function = place.function;
  // GCC appends the template arguments, which in Eigen fill several lines.
  if (!function.starts_with("operator")) function = function.substr(0, function.find('<'));
  // A lambda's name says nothing.
  if (function.empty() || function.starts_with("operator()")) return text("{}:{}: ", place.file, place.line);
  return text("{}:{}: in {}: ", place.file, place.line, function);
}

// Users cannot rewrite Eigen, or spool's specialisations of it.
std::string_view remedy_at(const char* file, std::string_view in_own_code) {
  const std::string_view path = file ? file : "";
  if (path.find("Eigen/src/") == path.npos && path.find("spool/detail/eigen/") == path.npos) return in_own_code;
  return "use one of the routines that docs/eigen.md lists as traceable, or a tensor operator";
}

}  // namespace

void throw_traced_read(const char* file, const char* function, int line) {
  fail("{}cannot read a Real {}: {}{}", prefix({file, function, line}), kWhileTracing,
       remedy_at(file, "keep it a Real, with where(condition, a, b) to choose and floor() to round"),
       file ? "" : ". This was a cast, which cannot know its line: value() in its place names it");
}

void throw_traced_branch(const char* file, const char* function, int line) {
  fail("{}cannot branch on a Real {}: {}", prefix({file, function, line}), kWhileTracing,
       remedy_at(file,
                 "use where(condition, a, b) in place of if and ?:, & and | in place of && and ||, and max and min "
                 "without std::"));
}

void throw_traced_member(const char* member, const char* remedy, SourceLine place) {
  fail("{}cannot call {} on a factorisation {}: {}", prefix(place), member, kWhileTracing, remedy);
}

}  // namespace spool::detail
