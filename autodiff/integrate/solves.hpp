// Whole solves, forward and adjoint, which are repeated more strictly if a derivative may have lost its accuracy.
//
// Each step's error is relative to a derivative's size at that time. A derivative can swell by many orders of magnitude
// between two outputs and shrink again, as in a relaxation oscillation, while its error stays. Whether it did shows
// only by comparing with a stricter solve.
#pragma once

#include "integrate/adjoint.hpp"

namespace spool::detail::ode {

template <class Code>
class Refinement {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;
  using Input = typename Code::Input;

  /// The results are the rows of a forward solve, or an adjoint's one row, which ends with `parameters` more elements.
  Refinement(Code& code, const Settings& settings, bool is_adjoint, std::int64_t parameters)
      : code_(code),
        settings_(settings),
        is_adjoint_(is_adjoint),
        rows_(is_adjoint ? 1 : settings.times),
        width_(settings.states() + parameters),
        earlier_(code.array(has_derivatives() ? rows_ * width_ : 0)) {}

  /// `solve(strictness)` writes the results, and then calls judge().
  template <class Solve>
  void run(Input results, const Solve& solve) {
    constexpr double kTolerableMiss = 50, kRatio = 100;
    // Tolerances within this factor of the rounding error could not be met.
    const double strictest = std::max(settings_.rtol, 8 * settings_.epsilon) / (4096 * settings_.epsilon);
    FlagVariable<Code> is_done = new_flag(code_, "is_done");
    const std::int64_t free_memory = code_.used();
    code_.while_loop([&] { return !is_done; },
                     [&] {
                       code_.release(free_memory);
                       solve(strictness_);
                       is_done = !(miss_ > kTolerableMiss) || strictness_ * 2 > strictest;
                       if (!has_derivatives()) return;
                       code_.when(!is_done, [&] {
                         copy_numbers(code_, results, earlier_, rows_ * width_);
                         ratio_ = smaller(strictest / strictness_, kRatio);
                         strictness_ *= ratio_;
                       });
                     });
    code_.fail_if(loss_ > 0.01,
                  "a derivative grows so large on the way to times[{}], and shrinks so far again, that rounding hides "
                  "it. If the equation is in float32, use float64",
                  settings_.times - 1);
  }

  /// `amplification` is a further guess at the error, in tolerances, for when there is no earlier solve to compare
  /// with.
  void judge(Input results, Step<Code>& step, Number amplification = 0) {
    miss_ = larger(where(ratio_ > 1, 0, code_.number(amplification)), 0);
    loss_ = 0;
    step.for_each_derivative([&](Index part, Index begin, Index end) {
      const Number peak = step.peak(part), least = smaller(peak, 1);
      // Near a minimum an adjoint's sums cancel, which alone is no reason to solve again.
      NumberVariable<Code> size = new_number(code_, "size", where(ratio_ == 1 && is_adjoint_, least, 0));
      NumberVariable<Code> change = new_number(code_, "change");
      code_.loop(rows_, [&](Index row) {
        code_.loop(row * width_ + begin, row * width_ + end, [&](Index i) {
          size = larger(abs(results[i]), size);
          code_.when(ratio_ > 1, [&] { change = larger(abs(results[i] - earlier_[i]), change); });
        });
      });
      // The error falls in proportion to the tolerance.
      const Number error = where(ratio_ > 1, change / (ratio_ - 1), step.rtol * peak);
      miss_ = larger(error / (settings_.atol * least + step.rtol * size), miss_);
      loss_ = larger(where(ratio_ > 1, error, settings_.epsilon * peak) / larger(size, 1), loss_);
    });
  }

 private:
  bool has_derivatives() const { return is_adjoint_ || settings_.blocks > 1; }

  Code& code_;
  const Settings& settings_;
  bool is_adjoint_;
  std::int64_t rows_, width_;
  /// The results of the solve before, whose tolerances were `ratio_` times these.
  Array earlier_;
  NumberVariable<Code> strictness_ = new_number(code_, "strictness", 1), ratio_ = new_number(code_, "ratio", 1);
  /// An estimate of the error in units of the tolerance, and one relative to the results.
  NumberVariable<Code> miss_ = new_number(code_, "miss"), loss_ = new_number(code_, "loss");
};

template <class Code>
void solve_forward(Code& code, System<Code>& system, const Settings& settings, const Course<Code>& course,
                   typename Code::Array rows, typename Code::Array report) {
  system.run_in(code);
  Refinement<Code> refinement(code, settings, false, 0);
  refinement.run(rows, [&](typename Code::Number strictness) {
    Integration<Code> integration(code, system, settings, course.times, course.discontinuities);
    integration.stepper().strictness = strictness;
    integration.solve(course.y0, rows);
    for (const Count which : {kSteps, kRejections, kEvents, kRowsReached})
      report[int{which}] = integration.count(which);
    report[kReportedTime] = integration.time();
    refinement.judge(rows, integration.stepper());
  });
}

/// `result` gets the cotangent of y0, and then the parameters'.
template <class Code>
void solve_adjoint(Code& code, System<Code>& system, const Settings& settings, const Course<Code>& course,
                   std::int64_t parameters, typename Code::Input cotangents, typename Code::Array result,
                   typename Code::Array report) {
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  system.run_in(code);
  const std::int64_t count = settings.states() + parameters;
  // The tolerances apply to cotangents of size 1.
  const Number size =
      largest(code, settings.times * settings.states(), [&](Index i) -> Number { return cotangents[i]; });
  Refinement<Code> refinement(code, settings, true, parameters);
  refinement.run(result, [&](Number strictness) {
    Adjoint<Code> adjoint(code, system, settings, course.times, course.discontinuities, parameters);
    adjoint.solve(course.y0, cotangents, size, strictness);
    copy_numbers(code, adjoint.stepper().y, result, count);
    report[kReportedTime] = adjoint.time();
    refinement.judge(result, adjoint.stepper(), adjoint.amplification());
  });
  code.loop(count, [&](Index i) { result[i] *= size; });
}

}  // namespace spool::detail::ode
