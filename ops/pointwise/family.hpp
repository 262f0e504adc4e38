// What all pointwise operators share: broadcasting, loops, both modes of differentiation, and batching.
#pragma once

#include "core/builtins.hpp"
#include "cpu/kernel_table.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {

/// The loop that computes a call of a pointwise operator on this processor.
Loop pointwise_loop(const Call& call);

/// Completes a definition that has its schema, and `saves_inputs` and `saves_outputs` for its slopes.
/// `pointwise` must outlive it.
OpDef pointwise_operator(OpDef definition, const Pointwise& pointwise);

/// The two-input step of Max or Min, for the variadic operator to build on.
OpDef extremum_step(bool largest);

/// Forward mode for an operator whose `vjp` multiplies elementwise: the same rule carries tangents.
void jvp_from_slopes(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents);

template <class Output, class Body, std::size_t... I, class... Inputs>
void map_elements(Body& body, Output* target, std::int64_t count, unsigned repeated, std::index_sequence<I...>,
                  const Inputs*... sources) {
  if (repeated == 0) {
    for (std::int64_t i = 0; i < count; ++i) target[i] = body(sources[i]...);
  } else {
    for (std::int64_t i = 0; i < count; ++i) target[i] = body(sources[(repeated >> I & 1U) != 0 ? 0 : i]...);
  }
}

/// A Loop from a function of one element of each input.
template <class Output, class... Inputs, class Body>
bool element_loop(Body body, const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  [&]<std::size_t... I>(std::index_sequence<I...> indices) {
    map_elements(body, static_cast<Output*>(output), count, repeated, indices,
                 static_cast<const Inputs*>(inputs[I])...);
  }
  (std::index_sequence_for<Inputs...>());
  return true;
}

}  // namespace spool::detail
