// Compiles the Jacobian of scalar code to machine code, and checks it against the closed form.
#include <iostream>
#include <spool/spool.hpp>
#include <thread>

using namespace spool;

namespace {

Var cartesian(const Var& polar) {
  const std::vector<Real> p = unpack(polar);
  return pack({p[0] * cos(p[1]), p[0] * sin(p[1])});
}

// A scalar tape is thread-local state that the program and the library share.
double slope_on_another_thread() {
  double slope = 0;
  std::thread([&] {
    Tape tape;
    const Real x = tape.watch(Real(3));
    slope = tape.gradient(x * x, x).value();
  }).join();
  return slope;
}

bool catches_errors() try {
  matmul(ones({2, 3}), ones({2, 3}));
  return false;
} catch (const Error&) {
  return true;
}

}  // namespace

int main() {
  const Plan plan = compile(trace(jacobian(cartesian), {{"polar", float64, {2}}}));
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  const Tensor point = tensor<double>({2, 0.5});
  const Status status = plan.run(workspace, {&point, 1}, outputs);
  const double c = std::cos(0.5), s = std::sin(0.5);
  const double error = norm(outputs[0] - Var(matrix<double>({{c, -2 * s}, {s, 2 * c}}))).item();
  const bool is_native = plan.describe().find("native") != std::string::npos;
  std::cout << "The Jacobian is off by " << error << (is_native ? ", in machine code\n" : ", interpreted\n");
  // Only a processor without AVX2 has no machine code.
  const bool should_be_native = instruction_set() != "baseline";
  return status.ok() && error < 1e-14 && is_native == should_be_native && slope_on_another_thread() == 6 &&
                 catches_errors()
             ? 0
             : 1;
}
