// A numerical convention has to hold on every path that can compute it. A Setting is one of those paths.
#pragma once

#include <doctest/doctest.h>

#include "table.hpp"

namespace spool::test {

/// Where every Setting computes. Arguments and results are on the host.
struct Venue {
  Device device;
  std::vector<bool> compiled = {false, true};
  std::vector<int> threads = {1, 2};
};
Venue& venue();

Vars moved(const Vars& values, Device device);

struct Setting {
  DType dtype;
  bool compiled;
  /// Whether a plan runs every operator's `emit` in the interpreter, whatever its size.
  bool as_scalar_code = false;

  /// Values near the ends of the type's range, whose squares are out of it.
  double huge() const { return dtype == float32 ? 0x1p120 : 0x1p1000; }
  double tiny() const { return 1 / huge(); }

  Vars call(const Function& f, const Vars& arguments) const;
  Vars run(const Function& f, In arguments) const;
  Var value(const Function& f, In arguments) const { return run(f, arguments)[0]; }
  /// Of the sum of the result times `cotangent`, for the first argument.
  Var gradient(const Function& f, In arguments, double cotangent = 1) const;
  /// Along the first argument, with every element of its tangent equal to `direction`.
  Var tangent(const Function& f, In arguments, double direction = 1) const;
};

/// Both float types, eager and compiled, and on the CPU also as scalar code.
void for_each_setting(const std::function<void(const Setting&)>& check);

/// Also as a scalar, and as a vector that fills several registers and leaves a tail.
/// `same(v)` is an array of that shape in which every element is v.
using Same = std::function<Array(double)>;
void for_each_width(const std::function<void(const Setting&, const Same& same)>& check);

inline Array vector_of(const Line& values) { return {{std::ssize(values)}, values}; }

/// The gradient of the sum of `f` for one argument.
Function derivative(const Function& f, std::size_t argument = 0);

}  // namespace spool::test
