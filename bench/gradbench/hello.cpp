// x², and its derivative.
#include <spool/ops.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {

Module hello() {
  const spool::Function f = [](const Var& x) { return x * x; };
  return {{"square", [f](const Input& input) { return compiled(f, {input.tensor("", 0)}); }},
          {"double", [f](const Input& input) { return compiled(grad(f), {input.tensor("", 0)}); }}};
}

}  // namespace gradbench
