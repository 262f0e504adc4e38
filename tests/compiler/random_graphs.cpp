// Seeded random programs, compiled against the same program on the tape.
#include "agreement.hpp"
#include "lower/cost.hpp"
#include "random_control.hpp"
#include "random_program.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("random graphs agree between plan and tape") {
  const std::vector<Shape> shapes = {{3, 5}, {1, 1}, {7, 1}, {1, 9}, {33, 17}, {4, 4}, {3, 1100}, {301, 130}};
  for (unsigned seed = 0; seed < 240; ++seed) {
    const bool large = seed % 20 >= 18;
    const Shape& shape = shapes[large ? 6 + seed % 2 : seed % 6];
    set_threads(seed % 3 == 0 ? 2 : 1);
    INFO("seed ", seed);
    const Vars arguments = {noise(seed, shape), noise(seed + 1000, {shape[1]}), noise(seed + 2000, {})};
    const int steps = large ? 12 : seed % 16 == 0 ? 150 : 25;
    check_plan(with_gradient([&](const Vars& inputs) { return RandomProgram(seed, inputs).run(steps); }, 3), arguments,
               1e-7);
  }
  set_threads(1);
}

TEST_CASE("random graphs with loops and branches agree between plan and tape") {
  int in_one_kernel = 0;
  for (unsigned seed = 0; seed < 90; ++seed) {
    INFO("seed ", seed);
    const RandomControlCase sample(seed);
    const detail::Scoped forced(detail::force_scalar_code, seed % 2 == 0);
    const std::string steps = check_plan(sample.f, sample.arguments, 1e-8);
    // A loop or a branch that is a step of its own has its shape after its name.
    const auto inlined = [&](const std::string& op) { return occurrences(steps, op) > occurrences(steps, op + " ["); };
    in_one_kernel += inlined("Scan") || inlined("If") ? 1 : 0;
  }
  CHECK(in_one_kernel > 30);
}
