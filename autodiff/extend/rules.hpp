// Calling a user's gradient rule.
#pragma once

#include <spool/extend.hpp>

#include "core/shapes.hpp"

namespace spool::detail {

/// Users' rules get zeros in place of absent cotangents.
inline Vars filled_cotangents(const Backward& call) {
  Vars cotangents;
  for (std::size_t j = 0; j < call.outputs; ++j)
    cotangents.push_back(call.cotangents[j].defined() ? call.cotangents[j] : zeros_like(call.results[j]));
  return cotangents;
}

/// Gives a cotangent of exactly each input's type and shape, or says what the rule got wrong.
inline Vars apply_rule(std::string_view owner, const VjpRule& rule, const Vars& inputs, const Vars& outputs,
                       const Vars& cotangents) {
  Vars gradients = rule(inputs, outputs, cotangents);
  if (gradients.size() != inputs.size())
    fail("{}: the rule gave {} cotangents for {} inputs", owner, gradients.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Var& gradient = gradients[i];
    if (!gradient.defined() || !is_float(inputs[i].dtype())) gradient = zeros_like(inputs[i]);
    const std::optional<Shape> shape = broadcast(dims(gradient), dims(inputs[i]));
    if (gradient.dtype() != inputs[i].dtype() || !shape || !may_equal(*shape, dims(gradient))) {
      fail("{}: the rule gave {} for input {}, which is {}", owner, describe(gradient.dtype(), dims(gradient)), i,
           describe(inputs[i].dtype(), dims(inputs[i])));
    }
    gradient = sum_like(gradient, inputs[i]);
  }
  return gradients;
}

}  // namespace spool::detail
