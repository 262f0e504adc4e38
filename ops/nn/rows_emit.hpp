// The `emit` of the operators that make a few passes over each row: the softmaxes, cross-entropy and standardising.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

inline constexpr const char* kLabelOutOfRange = "label {} is out of range for {} classes";

void emit_softmax(const Emission& call);
void emit_log_softmax(const Emission& call);
void emit_softmax_gradient(const Emission& call);
void emit_cross_entropy(const Emission& call);
void emit_cross_entropy_gradient(const Emission& call);
void emit_standardize(const Emission& call);
void emit_standardize_gradient(const Emission& call);

}  // namespace spool::detail
