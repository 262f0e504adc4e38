// A solver's parameters as one float64 vector.
#pragma once

#include <optional>
#include <spool/solvers.hpp>
#include <unordered_map>

#include "solvers/vectors.hpp"

namespace spool::detail {

/// The elements of some parameters, end to end.
class Unknowns {
 public:
  /// Throws unless these are distinct float parameters.
  explicit Unknowns(Vars parameters);

  const Vars& parameters() const { return parameters_; }
  std::size_t size() const { return offsets_.back(); }
  /// Where parameter `index` starts. One past the last gives size().
  std::size_t offset(std::size_t index) const { return offsets_[index]; }
  /// The index of a parameter, if it is among these.
  std::optional<std::size_t> find(const Var& parameter) const;
  /// A name for each element.
  std::vector<std::string> names() const;

  /// The parameters as one float64 vector, through which gradients reach them.
  Var flattened() const;
  Vector read() const;
  void write(const Vector& x) const;
  /// The nearest point that the parameters' types can hold.
  Vector rounded(Vector x) const;
  /// A flat vector cut into values like the parameters.
  Vars unflatten(const Var& x) const;

 private:
  Vars parameters_;
  std::vector<std::size_t> offsets_ = {0};
  std::unordered_map<const void*, std::size_t> indices_;
};

/// All the elements of some values, as one float64 vector.
Var end_to_end(const Vars& values);

}  // namespace spool::detail
