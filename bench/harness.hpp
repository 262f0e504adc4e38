// What the timing programs share: their options, the clock, and spool's eager pass.
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <spool/tape.hpp>
#include <spool/threads.hpp>

#include "workloads.hpp"

namespace spool::bench {

/// The median over half a second of calls, and at least seven, after two that warm up.
template <class Action>
double median_microseconds(const Action& action) {
  using Clock = std::chrono::steady_clock;
  action();
  action();
  std::vector<double> times;
  const auto end = Clock::now() + std::chrono::milliseconds(500);
  while (times.size() < 7 || Clock::now() < end) {
    const auto start = Clock::now();
    action();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::nth_element(times.begin(), middle, times.end());
  return *middle;
}

/// The loss and then its gradients, operator by operator on a tape.
inline Vars run_eagerly(const Workload& workload) {
  Tape tape;
  Vars weights;
  for (const Var& weight : workload.weights) weights.push_back(tape.watch(weight));
  Vars arguments = weights;
  arguments.insert(arguments.end(), workload.data.begin(), workload.data.end());
  const Var loss = workload.loss(arguments)[0];
  Vars results = tape.gradient(loss, weights);
  results.insert(results.begin(), loss);
  return results;
}

/// A wrong answer is not worth timing. The bound leaves room for a float32 rounding that tips a Relu or a Max.
inline void check_against_tape(const Workload& workload, const std::vector<Tensor>& results) {
  const Vars expected = run_eagerly(workload);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double bound = (expected[i].dtype() == float32 ? 2e-3 : 1e-9) * norm(expected[i]).item();
    const bool agrees = norm(results.at(i) - expected[i]).item() <= bound;
    if (!agrees) throw Error(workload.name + ": result " + std::to_string(i) + " differs from the tape's");
  }
}

/// The body of main(): calls `measure` on each workload that the command line asks for.
inline int for_each_workload(int argc, char** argv, void (*measure)(const Workload&)) try {
  DType dtype = float32;
  bool odd_sizes = false;
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word == "--float64") {
      dtype = float64;
    } else if (word == "--odd-sizes") {
      odd_sizes = true;
    } else if (word == "--threads" && i + 1 < argc) {
      set_threads(std::atoi(argv[++i]));
    } else {
      std::cerr << "usage: " << argv[0] << " [--float64] [--odd-sizes] [--threads N]\n";
      return 2;
    }
  }
  for (const Workload& workload : workloads(dtype, odd_sizes)) measure(workload);
  return 0;
} catch (const std::exception& error) {
  std::cerr << argv[0] << ": " << error.what() << '\n';
  return 1;
}

}  // namespace spool::bench
