// Solves many small, smooth equations side by side, each with steps of its own.
//
// A single one spends its time waiting for each stage's result. Here an example takes a lane, and all lanes take a step
// together, as one equation in the fraction θ of that step. An example that ends hands its lane to the next. One that
// turns out stiff or rough, or that fails, is left to the general solver.
#pragma once

#include "integrate/system.hpp"

namespace spool::detail::ode {

class Batch {
 public:
  struct Example {
    const double *y0, *times;
    double* rows;
    std::int64_t* counts;
  };

  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  virtual ~Batch() = default;

  /// Gives a lane the parameters of an example.
  virtual Example load(std::int64_t example, std::int64_t lane) = 0;
  /// h · f(t + θ · h, y) for every lane.
  virtual Fault slopes(double theta, const double* t, const double* h, const double* y, double* result) = 0;
  virtual Fault solve_alone(std::int64_t example) = 0;
};

/// `settings` are those of one example, with one block and no events or discontinuities. There are no more lanes than
/// examples.
std::size_t batch_bytes(const Settings& settings, std::int64_t lanes);
Fault run_batch(Batch& batch, const Settings& settings, std::int64_t examples, std::int64_t lanes, double* memory);

inline constexpr std::int64_t kMaxLanes = 64;

}  // namespace spool::detail::ode
