// log Σ eˣ, and its gradient.
#include <spool/ops.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {

Module lse() {
  const spool::Function f = [](const Var& x) { return logsumexp(x); };
  return {{"primal", [f](const Input& input) { return compiled(f, {input.tensor("x", 1)}); }},
          {"gradient", [f](const Input& input) { return compiled(grad(f), {input.tensor("x", 1)}); }}};
}

}  // namespace gradbench
