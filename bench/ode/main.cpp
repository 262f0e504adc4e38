// spool's side of peers.py. `bench_ode CASE RTOL ATOL` prints lines of a label and numbers.
#include <spool/spool.hpp>

#include "../harness.hpp"
#include "problems.hpp"

using namespace spool;
using namespace spool::bench;

namespace {

void print(std::string_view label, const std::vector<double>& numbers) {
  fmt::print("{} {}\n", label, fmt::join(numbers, " "));
}

Var solve(const OdeCase& problem, const Var& y0, const Var& parameters, const OdeOptions& options) {
  const auto slope = [&](const Var& t, const Var& y) {
    return pack(problem.slope(unpack(t)[0], unpack(y), unpack(parameters)));
  };
  return odeint(slope, y0, tensor(problem.times), options);
}

// The rows, and their derivatives in the logarithms of the parameters by each of spool's three ways.
void print_sensitivities(const OdeCase& problem, const OdeOptions& options) {
  const Function on_vars = [&](const Var& x) {
    return solve(problem, tensor(problem.y0), x * tensor(problem.parameters), options);
  };
  const Function on_reals = [&](const Var& x) {
    const Reals p = unpack(x * tensor(problem.parameters));
    const auto slope = [&](const Real& t, const Reals& y) { return problem.slope(t, y, p); };
    Vars rows;
    for (const Reals& row : odeint(slope, Reals(problem.y0.begin(), problem.y0.end()), problem.times, options))
      rows.push_back(pack(row));
    return stack(rows);
  };
  const Var x = ones({std::ssize(problem.parameters)}, float64);
  print("values", compile(on_vars)(x).to_vector());
  print("forward", compile(jacobian(on_vars, {0}, Mode::forward))(x).to_vector());
  print("reverse", compile(jacobian(on_vars, {0}, Mode::reverse))(x).to_vector());
  print("reals", jacobian(on_reals)(x).to_vector());
}

// Each call starts from nothing, so it traces and compiles too.
void race_fit(const OdeOptions& options) {
  OdeCase problem = ode_cases()[0];
  problem.times = {0};
  for (int i = 0; i < 22; ++i) problem.times.push_back(std::pow(10, i / 3.0 - 3));
  const Var y0 = tensor(problem.y0), truth = tensor(problem.parameters), weights = tensor<double>({1, 1e4, 1});
  const Var data = compile([&](const Var& p) { return solve(problem, y0, p, {.rtol = 1e-12, .atol = 1e-16}); })(truth);
  std::vector<double> found;
  const double microseconds = median_microseconds([&] {
    const Var logs = parameter(log(truth * tensor<double>({2, 0.5, 3})));
    least_squares([&] { return (solve(problem, y0, exp(logs), options) - data) * weights; }, {logs});
    found = exp(logs).to_vector();
  });
  print("result", found);
  print("microseconds", {microseconds});
}

void race_compiled(const Function& f, const Var& x) {
  const Function compiled = compile(f);
  print("result", compiled(x).to_vector());
  print("microseconds", {median_microseconds([&] { compiled(x); })});
}

void run(std::string_view name, const OdeOptions& options) {
  OdeCase prey{"", lotka_volterra, {1, 1}, {1.5, 1, 3, 1}, {}};
  for (int i = 0; i <= 20; ++i) prey.times.push_back(i / 2.0);
  if (name == "fit") return race_fit(options);
  if (name == "reverse" || name == "forward") {
    const auto loss = [&](const Var& p) { return sum(square(solve(prey, tensor(prey.y0), p, options) - 1)); };
    return race_compiled(name == "reverse" ? grad(loss) : jacobian(loss, {0}, Mode::forward), tensor(prey.parameters));
  }
  if (name == "trajectories") {
    const auto path = [&](const Var& y0) { return solve(prey, y0, tensor(prey.parameters), options); };
    return race_compiled(vmap(path), reshape(1.5 + cos(cast(arange(2000), float64)), {1000, 2}));
  }
  for (const OdeCase& problem : ode_cases()) {
    if (problem.name == name) return print_sensitivities(problem, options);
  }
  throw Error("there is no case " + std::string(name));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("usage: bench_ode CASE RTOL ATOL");
  set_threads(1);
  run(argv[1], {.rtol = std::stod(argv[2]), .atol = std::stod(argv[3])});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
