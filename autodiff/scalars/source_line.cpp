#include <spool/detail/source_line.hpp>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr const char* kWhileTracing = "under trace, compile, vmap or scan, where it stands for many values";

std::string prefix(const SourceLine& place) {
  if (!place.file) return {};
  const std::string_view function = place.function;
  // A lambda's name says nothing.
  if (function.empty() || function == "operator()") return text("{}:{}: ", place.file, place.line);
  return text("{}:{}: in {}: ", place.file, place.line, function);
}

bool is_in_eigen(const char* file) { return file && std::string_view(file).find("Eigen/src/") != std::string::npos; }

}  // namespace

void throw_traced_read(const char* file, const char* function, int line) {
  fail("{}cannot read a Real {}: keep it a Real, with where(condition, a, b) to choose and floor() to round{}",
       prefix({file, function, line}), kWhileTracing,
       file ? "" : ". This was a cast, which cannot know its line: value() in its place names it");
}

void throw_traced_branch(const char* file, const char* function, int line) {
  fail("{}cannot branch on a Real {}: {}", prefix({file, function, line}), kWhileTracing,
       is_in_eigen(file) ? "use one of the routines that docs/eigen.md lists as traceable, or a tensor operator"
                         : "use where(condition, a, b) in place of if and ?:, & and | in place of && and ||, and max "
                           "and min without std::");
}

void throw_traced_member(const char* member, const char* remedy, SourceLine place) {
  fail("{}cannot call {} on a factorisation {}: {}", prefix(place), member, kWhileTracing, remedy);
}

}  // namespace spool::detail
