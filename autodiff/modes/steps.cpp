#include "modes/steps.hpp"

#include <spool/modes.hpp>
#include <spool/ops/index.hpp>
#include <spool/ops/nn.hpp>
#include <spool/ops/random.hpp>

#include "core/builtins.hpp"

namespace spool::detail {

Var dropout_step(const Var& x, const Var& key, double rate) {
  const Var keys = split_key(key);
  // The key stands still in evaluation mode, so that no random numbers are left even in the body of a loop.
  key.assign(if_training([](const Var& next, const Var&) { return next; },
                         [](const Var&, const Var& now) { return now; }, {keys[0], key})[0]);
  return if_training([&](const Var& in, const Var& own_key) { return dropout(in, own_key, rate); },
                     [](const Var& in, const Var&) { return in; }, {x, example_key(keys[1])})[0];
}

Var batch_norm_step(const Var& x, const Var& scale, const Var& bias, const Var& mean, const Var& variance,
                    double momentum, double epsilon) {
  const auto evaluation = [&](const Var& in, const Var& weight, const Var& shift, const Var& centre,
                              const Var& spread) {
    return Vars{batch_norm(in, weight, shift, centre, spread, epsilon), centre, spread};
  };
  const auto training = [&](const Var& in, const Var& weight, const Var& shift, const Var& centre, const Var& spread) {
    const BatchNormStep step = batch_norm_training(in, weight, shift, centre, spread, momentum, epsilon);
    // An empty batch has NaN statistics, which would stay in the running ones for ever.
    const Var has_elements = prod(shape_of(in)) > 0;
    return Vars{step.output, where(has_elements, stop_gradient(step.running_mean), centre),
                where(has_elements, stop_gradient(step.running_variance), spread)};
  };
  const Vars results =
      if_training(training, evaluation, {x, scale, bias, stop_gradient(mean), stop_gradient(variance)});
  // If the input's channels have a named size, so have these.
  const auto sized = [&](const Var& next) { return dims(next) == mean.shape() ? next : reshape(next, mean.shape()); };
  mean.assign(sized(results[1]));
  variance.assign(sized(results[2]));
  return results[0];
}

}  // namespace spool::detail
