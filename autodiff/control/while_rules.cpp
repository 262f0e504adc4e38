// The rules of While. Each gives more While nodes, so they nest to any order, and take the time of the steps taken.
#include <algorithm>
#include <spool/transforms.hpp>

#include "batch/vmap.hpp"
#include "control/while.hpp"
#include "reverse/recorder.hpp"

namespace spool::detail {
namespace {

using Flags = SmallVector<bool, 8>;

enum class Follows { values, derivatives };

// Which of a body's inputs and outputs come to depend on the marked inputs, after any number of steps.
struct Dependence {
  Dependence(const Call& call, std::span<const bool> marked, Follows follows)
      : inputs(marked.begin(), marked.end()), outputs(call.outputs, false) {
    const GraphData& body = *call.graph("body");
    const std::size_t states = ScanParts(call).states;
    std::vector<bool> depends(body.values.size());
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t i = 0; i < inputs.size(); ++i) depends[body.inputs[i]] = inputs[i];
      for (const Node& node : body.nodes) {
        bool reads = follows == Follows::values && has_effects(*node.op, node.attrs);
        for (std::size_t i = 0; i < node.inputs.size(); ++i)
          reads = reads || (depends[node.inputs[i]] && !node.op->shape_only.has(i));
        for (ValueId id = node.first_output; id < node.first_output + node.outputs; ++id) {
          const bool has_derivative = node.op->is_differentiable() && is_float(body.type(id).dtype());
          depends[id] = reads && (follows == Follows::values || has_derivative);
        }
      }
      for (std::size_t j = 0; j < outputs.size(); ++j) {
        outputs[j] = depends[body.outputs[j]] || (j < states && inputs[j]);
        if (j < states && outputs[j] && !inputs[j]) inputs[j] = grew = true;
      }
    }
  }

  Flags inputs, outputs;
};

Var no_steps() { return zeros({}, int64); }

// How many states a gradient keeps at each level of checkpoints. Each level costs one more pass over the steps, but
// room for its states has to be cleared even if the loop is short.
std::int64_t states_to_keep(const WhileLoop& loop) {
  constexpr double kBytesForALevel = 256 << 10, kBytesIfUnknown = 8 << 10, kFewest = 16, kMost = 1024;
  double bytes = 0;
  for (const Var& value : loop.state) {
    const auto width = static_cast<double>(size_of(value.dtype()));
    bytes += is_known(dims(value)) ? static_cast<double>(product(dims(value))) * width : kBytesIfUnknown;
  }
  const auto most = static_cast<std::int64_t>(std::clamp(kBytesForALevel / bytes, kFewest, kMost));
  if (loop.max_steps <= most) return loop.max_steps;
  // The fewest that need no more levels than the most do. std::pow and std::log would round a whole power differently
  // in each C library, and so change the graph.
  const auto levels = [&](std::int64_t each) {
    int count = 0;
    for (std::int64_t left = loop.max_steps - 1; left > 0; left /= each) ++count;
    return count;
  };
  std::int64_t each = 2;
  for (const int fewest_levels = levels(most); levels(each) > fewest_levels;) ++each;
  return each;
}

// The same loop, in which one step is up to `chunk` of the given ones. Its state ends with the count of those.
WhileLoop in_chunks(const WhileLoop& loop, std::int64_t chunk) {
  const std::size_t states = loop.state.size();
  // The inner loop has a condition of its own in front, so that the outer one still sees whether the limit stopped it.
  const auto with_condition = [limit = loop.max_steps](const Vars& counted) {
    return joined({counted[0] && counted.back() < limit}, counted);
  };
  const auto step = [=, body = loop.body](const Vars& all) {
    const Vars next = body(joined(sublist(all, 1, states), sublist(all, states + 2)));
    return with_condition(joined(next, Vars{all[states + 1] + 1}));
  };
  const auto run_chunk = [=](const Vars& all) {
    const Vars start = with_condition(sublist(all, 0, states + 1));
    return sublist(WhileLoop{step, start, sublist(all, states + 1), chunk, {}}.run(), 1);
  };
  return {run_chunk, joined(loop.state, Vars{no_steps()}), loop.captures, (loop.max_steps - 1) / chunk + 1,
          loop.message};
}

// Runs the loop again to stack each step's state, and then goes back through those, one step's gradient at a time.
Vars pull_back_through_history(const WhileLoop& loop, std::span<const bool> wanted, std::span<const Var> cotangents) {
  const std::size_t states = loop.state.size();
  const auto remember = [&](const Vars& all) {
    const Vars now = sublist(all, 0, states), next = sublist(loop.body(joined(now, loop.captures)), 0, states);
    return joined(joined(next, Vars{all[states] + 1}), now);
  };
  const Vars forward =
      WhileLoop{remember, joined(loop.state, Vars{no_steps()}), {}, loop.max_steps, loop.message}.run();

  // The backward state is the steps that are left, the cotangents of the states, and a total for each capture.
  const Vars inputs = joined(loop.state, loop.captures);
  Vars state = {forward[states] > 0, forward[states]};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (wanted[i]) state.push_back(i < states && cotangents[i].defined() ? cotangents[i] : zeros_like(inputs[i]));
  }
  const auto step = [&](const Vars& all) {
    const Var position = all[1] - 1;
    Vars then, given(cotangents.size());
    for (const Var& history : sublist(forward, states + 1)) then.push_back(gather(history, position));
    for (std::size_t j = 0, next = 2; j < given.size(); ++j) {
      if (j < states && wanted[j]) given[j] = all[next++];
      if (j >= states && cotangents[j].defined()) given[j] = gather(cotangents[j], position);
    }
    const Vars gradients = vjp_of(loop.body, joined(then, loop.captures), wanted, given);
    Vars results = joined({position > 0, position}, gradients);
    const auto first_total = static_cast<std::size_t>(2 + std::count(wanted.begin(), wanted.begin() + states, true));
    for (std::size_t k = first_total; k < results.size(); ++k) results[k] = all[k] + results[k];
    return results;
  };
  return sublist(WhileLoop{step, state, {}, loop.max_steps, {}}.run(), 2);
}

// The cotangents of the wanted states and captures. A state that comes to depend on a wanted value is wanted too.
Vars pull_back(const WhileLoop& loop, Flags wanted, Vars cotangents) {
  const std::int64_t kept = states_to_keep(loop);
  // Stacked results take room for every step already.
  if (kept == loop.max_steps || cotangents.size() > loop.state.size())
    return pull_back_through_history(loop, wanted, cotangents);
  wanted.insert(wanted.begin() + std::ssize(loop.state), false);
  cotangents.emplace_back();
  return pull_back(in_chunks(loop, kept), std::move(wanted), std::move(cotangents));
}

// All examples take the same steps. A state that is the same for all of them, such as the primal of a Jacobian, is
// computed once.
Vars batch_in_step(const Batched& call, const Dependence& mapped) {
  WhileLoop loop = WhileLoop::of(call);
  const std::size_t states = loop.state.size();
  for (std::size_t i = 0; i < states; ++i) {
    if (mapped.inputs[i]) loop.state[i] = with_batch(call, i);
  }
  loop.body = [&, body = loop.body](const Vars& all) {
    Vars one;
    for (std::size_t i = 0; i < all.size(); ++i) one.push_back(mapped.inputs[i] ? example(call, i) : all[i]);
    Vars results = map_over(body, all, mapped.inputs);
    const Vars shared = body(one);
    for (std::size_t j = 0; j < states; ++j) {
      if (!mapped.inputs[j]) results[j] = shared[j];
    }
    return results;
  };
  Vars results = loop.run();
  for (std::size_t j = 0; j < results.size(); ++j) {
    if (j >= states) results[j] = move_axis(results[j], 1, 0);
    if (j < states && !mapped.inputs[j]) results[j] = expand(results[j], {call.count, shape_of(results[j])});
  }
  return results;
}

// The loop runs while any example does, and each that has stopped keeps its state.
Vars batch_with_masks(const Batched& call) {
  WhileLoop loop = WhileLoop::of(call);
  const std::size_t states = loop.state.size();
  Flags mapped(call.mapped.begin(), call.mapped.end());
  for (std::size_t i = 0; i < states; ++i) {
    loop.state[i] = with_batch(call, i);
    mapped[i] = true;
  }
  loop.state = joined({any_of(loop.state[0])}, loop.state);
  loop.body = [&, body = loop.body](const Vars& all) {
    const Vars now = sublist(all, 1);
    Vars results = map_over(body, with_stand_ins(now[0], now, mapped), mapped);
    for (std::size_t j = 0; j < results.size(); ++j) {
      const Var running = with_example_rank(now[0], results[j].rank() - 1);
      results[j] = where(running, results[j], j < states ? now[j] : zeros({}, results[j].dtype()));
    }
    return joined({any_of(results[0])}, results);
  };
  Vars results = sublist(loop.run(), 1);
  for (Var& stacked : std::span(results).subspan(states)) stacked = move_axis(stacked, 1, 0);
  return results;
}

}  // namespace

void while_vjp(const Backward& call, std::span<Var> gradients) {
  if (has_effects(call.op, call.attrs)) refuse_to_repeat_effects(call);
  const Dependence wanted(call, call.wanted, Follows::derivatives);
  distribute(pull_back(WhileLoop::of(call), wanted.inputs, sublist(call.cotangents, 0)), wanted.inputs, gradients);
}

// The tangents are computed in the same loop as the values, so forward mode stores no history.
void while_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  Flags seeded;
  for (const Var& tangent : tangents) seeded.push_back(tangent.defined());
  const Dependence moves(call, seeded, Follows::derivatives);
  const WhileLoop loop = WhileLoop::of(call);
  const std::size_t states = loop.state.size();
  // For the results and the tangents of a step: where the new loop has them.
  std::vector<Var*> places;
  const auto arrange = [&](std::size_t first, std::size_t end) {
    for (std::size_t j = first; j < end; ++j) places.push_back(outputs + j);
    for (std::size_t j = first; j < end; ++j) {
      if (moves.outputs[j]) places.push_back(output_tangents + j);
    }
  };
  arrange(0, states);
  arrange(states, call.outputs);

  Vars state = loop.state;
  for (std::size_t i = 0; i < states; ++i) {
    if (moves.inputs[i]) state.push_back(seeded[i] ? tangents[i] : zeros_like(call[i]));
  }
  const auto step = [&](const Vars& all) {
    Vars directions = sublist(tangents, 0), results;
    for (std::size_t i = 0, next = states; i < states; ++i) {
      if (moves.inputs[i]) directions[i] = all[next++];
    }
    const Pushforward next = jvp(loop.body, joined(sublist(all, 0, states), loop.captures), directions);
    for (const auto& [first, end] : {std::pair<std::size_t, std::size_t>(0, states), {states, call.outputs}}) {
      results = joined(results, sublist(next.values, first, end - first));
      for (std::size_t j = first; j < end; ++j) {
        if (moves.outputs[j]) results.push_back(next.tangents[j]);
      }
    }
    return results;
  };
  const Vars results = WhileLoop{step, state, {}, loop.max_steps, loop.message}.run();
  for (std::size_t k = 0; k < results.size(); ++k) *places[k] = results[k];
}

Vars batch_while(const Batched& call) {
  const Dependence mapped(call, call.mapped, Follows::values);
  // batch_in_step() applies the body twice, which would repeat an effect.
  const bool in_step = !mapped.inputs[0] && !has_effects(call.op, call.attrs);
  return in_step ? batch_in_step(call, mapped) : batch_with_masks(call);
}

}  // namespace spool::detail
