// Dense Jacobians and Hessians: one sweep for each basis vector, all at once under vmap.
#include "batch/vmap.hpp"
#include "core/shapes.hpp"
#include "dispatch/placement.hpp"
#include "reverse/arguments.hpp"

namespace spool {

using namespace detail;

namespace {

// The unit vectors of the space of `x`, along a new first axis.
Var basis(const Var& x) {
  const Var size = extent(x, 0, x.rank());
  const DeviceScope ambient(device_of(x));
  return reshape(placed(eye(size, x.dtype()), device_of(x)), {size, shape_of(x)});
}

Var as_block(const Var& values, const Var& y, const Var& x) { return reshape(values, {shape_of(y), shape_of(x)}); }

Vars forward_blocks(const Function& f, const Vars& xs) {
  Vars blocks;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const auto sweep = [&](const Var& direction) {
      Vars tangents(xs.size());
      tangents[i] = direction;
      return jvp(f, xs, tangents).tangents;
    };
    const Vars columns = map_directions(sweep, basis(xs[i]));
    blocks.resize(columns.size() * xs.size());
    for (std::size_t j = 0; j < columns.size(); ++j) {
      blocks[j * xs.size() + i] = reshape(move_axis(columns[j], 0, -1), {shape_of(columns[j], 1), shape_of(xs[i])});
    }
  }
  return blocks;
}

Vars reverse_blocks(const Pullback& pullback, const Vars& xs) {
  Vars blocks;
  for (std::size_t j = 0; j < pullback.values.size(); ++j) {
    const auto sweep = [&](const Var& direction) {
      Vars cotangents(pullback.values.size());
      cotangents[j] = direction;
      return pullback.pull(cotangents);
    };
    const Vars rows = vmap(sweep)({basis(pullback.values[j])});
    for (std::size_t i = 0; i < xs.size(); ++i) blocks.push_back(as_block(rows[i], pullback.values[j], xs[i]));
  }
  return blocks;
}

// A block of a Hessian, with its lower triangle in place of its upper one. That makes it exactly symmetric, and lets a
// plan drop the work that only the upper one needed.
Var mirrored(const Var& block, const Var& x) {
  const DeviceScope ambient(device_of(block));
  const Var size = extent(x, 0, x.rank()), line = placed(arange(size), device_of(block));
  const Var matrix = reshape(block, {size, size});
  return as_block(where(unsqueeze(line, {1}) >= line, matrix, transpose(matrix)), x, x);
}

// A size that is only named counts as large.
double elements_in(const Vars& values) {
  constexpr double kLarge = 1e6;
  double count = 0;
  for (const Var& value : values) count += is_known(dims(value)) ? static_cast<double>(product(dims(value))) : kLarge;
  return count;
}

}  // namespace

Function jacobian(Function f, Arguments wrt, Mode mode) {
  return [f = std::move(f), wrt = std::move(wrt), mode](const Vars& arguments) {
    const Vars xs = chosen(arguments, wrt);
    const Function partial = with_others_fixed(f, arguments, wrt);
    if (mode == Mode::forward) return forward_blocks(partial, xs);
    const Pullback pullback = vjp(partial, xs);
    const bool forward = mode == Mode::automatic && elements_in(xs) <= elements_in(pullback.values);
    return forward ? forward_blocks(partial, xs) : reverse_blocks(pullback, xs);
  };
}

Function hessian(Function f, Arguments wrt) {
  Function gradient = grad(std::move(f), wrt);
  Function of_gradient = jacobian(std::move(gradient), wrt, Mode::forward);
  return [of_gradient = std::move(of_gradient), wrt = std::move(wrt)](const Vars& arguments) {
    Vars blocks = of_gradient(arguments);
    const Vars xs = chosen(arguments, wrt);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      Var& on_diagonal = blocks[i * xs.size() + i];
      on_diagonal = mirrored(on_diagonal, xs[i]);
    }
    return blocks;
  };
}

Vars hvp(const Function& f, const Vars& primals, const Vars& vectors) {
  Arguments all(primals.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<int>(i);
  return jvp(grad(f, all), primals, vectors).tangents;
}

}  // namespace spool
