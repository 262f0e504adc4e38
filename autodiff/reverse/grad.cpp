// The reverse-mode transforms.
#include <spool/transforms.hpp>

#include "core/shapes.hpp"
#include "reverse/arguments.hpp"
#include "reverse/recorder.hpp"

namespace spool {

using namespace detail;

Pullback vjp(const Function& f, const Vars& primals) {
  const auto recorder = std::make_shared<Recorder>();
  Vars watched;
  for (const Var& primal : primals) watched.push_back(recorder->watch(primal));
  const Vars results = f(watched);
  recorder->finish();
  Vars values;
  for (const Var& result : results) values.push_back(seen_by(recorder->id() - 1, result));
  return {values, [recorder, watched, results](const Vars& cotangents) {
            if (cotangents.size() != results.size())
              fail("vjp: got {} cotangents for {} values", cotangents.size(), results.size());
            Vars seeds = cotangents;
            for (std::size_t j = 0; j < seeds.size(); ++j) {
              if (seeds[j].defined()) seeds[j] = conformed(seeds[j], results[j], "cotangent");
            }
            return recorder->backward(results, seeds, watched);
          }};
}

ValueAndGrad value_and_grad(Function f, Arguments wrt) {
  return ValueAndGrad([f = std::move(f), wrt = std::move(wrt)](const Vars& arguments) {
    Pullback pullback = vjp(with_others_fixed(f, arguments, wrt), chosen(arguments, wrt));
    Vars& results = pullback.values;
    if (results.empty()) fail("grad: the function has no result");
    if (!is_float(results[0].dtype()) || tensor_of(results[0]).size() != 1) {
      fail("grad: the function gives {}, but must give one float. Use sum(), vjp() or jacobian()",
           describe(results[0].dtype(), dims(results[0])));
    }
    Vars seeds(results.size());
    seeds[0] = ones_like(results[0]);
    const Vars gradients = pullback.pull(seeds);
    results.insert(results.end(), gradients.begin(), gradients.end());
    return results;
  });
}

std::pair<Var, Var> ValueAndGrad::as_pair(const Vars& results) {
  if (results.size() != 2)
    fail("value_and_grad: there are {} results and gradients: pass the arguments in braces to get a list",
         results.size());
  return {results[0], results[1]};
}

Function grad(Function f, Arguments wrt) {
  const auto count = std::ssize(wrt);
  return [both = value_and_grad(std::move(f), std::move(wrt)), count](const Vars& arguments) {
    const Vars results = both(arguments);
    return Vars(results.end() - count, results.end());
  };
}

}  // namespace spool
