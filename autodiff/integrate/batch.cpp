#include "integrate/batch.hpp"

#include "integrate/stepper.hpp"

namespace spool::detail::ode {
namespace {

// The iterations of every loop that it runs are independent, apart from sums. Saying so lets them become vector code.
struct SideBySide : Running {
  using Running::Running;

  template <class Body>
  static void loop(Index begin, Index end, const Body& body) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (Index i = begin; i < end; ++i) body(i);
  }
  template <class Body>
  static void loop(Index count, const Body& body) {
    loop(0, count, body);
  }
};

class Lanes final : Dynamics<SideBySide> {
 public:
  Lanes(SideBySide& code, Batch* batch, const Settings& settings, std::int64_t lanes)
      : code_(code),
        batch_(batch),
        settings_(settings),
        n_(settings.size),
        lanes_(lanes),
        together_{.size = n_ * lanes,
                  .method = OdeMethod::dormand_prince,
                  .rtol = settings.rtol,
                  .atol = settings.atol,
                  .epsilon = settings.epsilon},
        step_(code, *this, together_, false, 0),
        method_(step_),
        errors_(code.array(n_ * lanes)),
        polynomial_(code.array(kCoefficients * n_)) {}

  void run(std::int64_t examples) {
    examples_ = examples;
    for (std::int64_t l = 0; l < lanes_; ++l) refill(l);
    while (busy_ > 0 && !code_.fault()) {
      method_.take_stages(1);
      code_.loop(step_.count, [&](std::int64_t i) { errors_[i] = method_.scaled_error(i); });
      switch (n_) {
        case 1: finish_steps<1>(); break;
        case 2: finish_steps<2>(); break;
        case 3: finish_steps<3>(); break;
        case 4: finish_steps<4>(); break;
        default: finish_steps<0>();
      }
    }
  }

 private:
  struct Lane {
    /// Or -1 if the lane is idle.
    std::int64_t example = -1;
    Batch::Example data;
    /// The next output.
    std::int64_t row;
    double next_time, horizon, longest;
    /// About the largest element so far.
    double peak;
    /// The end of the step that is being tried.
    double end;
    std::int64_t tries, rejections;
    /// Until there have been this many tries, an accepted step needs no further test.
    std::int64_t plain_tries;
    bool needs_slope, was_rejected, was_stiff;
  };

  void slope(double theta, const double* y, double* result) override {
    code_.note(batch_->slopes(theta, t_, h_, y, result));
  }
  void jacobian(double /*t*/, const double* /*y*/, double* /*matrix*/) override {}

  // Most steps are accepted and reach no output. For those, loops over a few elements would cost more than the
  // arithmetic, unless their length `N` is known. It is 0 for any.
  template <std::int64_t N>
  void finish_steps() {
    const std::int64_t n = N > 0 ? N : n_;
    code_.loop(lanes_, [&](std::int64_t l) {
      error_[l] = static_cast<float>(
          smaller(1e30, largest<Running>(code_, n, [&](std::int64_t i) { return errors_[l * n + i]; })));
    });
    code_.loop(lanes_, [&](std::int64_t l) { growth_[l] = step_growth(error_[l], false); });
    double* const last_slope = method_.last_slope();
    for (std::int64_t l = 0; l < lanes_; ++l) {
      Lane& lane = lane_[l];
      const double h = h_[l] * smaller(growth_[l], kMostGrowth), end = lane.end + h;
      const bool is_plain = error_[l] <= 1 && lane.tries < lane.plain_tries && abs(h) < lane.longest &&
                            (lane.next_time - lane.end) * h > 0 && (lane.horizon - end - h) * h > 0;
      if (!is_plain) {
        if (lane.example >= 0) finish_step(l);
        continue;
      }
      ++lane.tries;
      t_[l] = std::exchange(lane.end, end);
      const double length = end - t_[l], factor = length / std::exchange(h_[l], length);
      for (std::int64_t i = l * n; i < (l + 1) * n; ++i) {
        step_.y[i] = step_.next[i];
        step_.slope[i] = last_slope[i] * factor;
      }
    }
  }

  // A new example first takes a step of no length, whose last stage gives its slope. An idle lane takes only those.
  void refill(std::int64_t l) {
    Lane& lane = lane_[l];
    busy_ -= lane.example >= 0 ? 1 : 0;
    lane = {};
    std::fill_n(step_.slope + l * n_, n_, 0);
    h_[l] = 0;
    if (next_example_ == examples_) return;
    const Batch::Example data = batch_->load(next_example_, l);
    lane = {.example = next_example_++, .data = data, .horizon = data.times[settings_.times - 1], .needs_slope = true};
    ++busy_;
    t_[l] = data.times[0];
    lane.longest = longest_step(settings_, abs(lane.horizon - t_[l]));
    std::copy_n(data.y0, n_, step_.y + l * n_);
    measure(l);
    // So short a step changes neither t nor y, and dividing by it is exact.
    h_[l] = kNoLength;
  }

  // Between two calls the tolerances stay as they were, which is on the strict side.
  void measure(std::int64_t l) {
    Lane& lane = lane_[l];
    const double magnitude = largest<Running>(code_, n_, [&](std::int64_t i) { return step_.y[l * n_ + i]; });
    if (lane.tries > 0 && !(magnitude > 2 * lane.peak)) return;
    lane.peak = magnitude;
    set_absolute_tolerances<Running>(code_, settings_, lane.data.y0, magnitude, step_.absolute + l * n_);
  }

  void give_up(std::int64_t l) {
    code_.note(batch_->solve_alone(lane_[l].example));
    refill(l);
  }

  bool has_one_direction(const Lane& lane) const {
    const double *first = lane.data.times, *end = first + settings_.times;
    const auto turns = [&](double a, double b) { return !((b - a) * (lane.horizon - *first) >= 0); };
    return lane.horizon != *first && isfinite(lane.horizon - *first) && std::adjacent_find(first, end, turns) == end;
  }

  void start(std::int64_t l) {
    Lane& lane = lane_[l];
    lane.needs_slope = false;
    double size = 0, speed = 0;
    for (std::int64_t i = l * n_; i < (l + 1) * n_; ++i) {
      step_.slope[i] = method_.last_slope()[i] / kNoLength;
      size = larger(abs(step_.y[i]) * step_.scale[i], size);
      speed = larger(abs(step_.slope[i]) * step_.scale[i], speed);
    }
    h_[l] = 1;
    has_one_direction(lane) ? propose(l, first_step(size, speed, abs(lane.horizon - t_[l]))) : give_up(l);
  }

  // Step::slope holds the slope times the step.
  void propose(std::int64_t l, double size) {
    Lane& lane = lane_[l];
    const double wanted = smaller(size, lane.longest);
    if (!(wanted > 1000 * kEpsilon * abs(t_[l])) || lane.tries >= settings_.max_steps) return give_up(l);
    lane.end = end_of_step(t_[l], lane.horizon, wanted);
    lane.next_time = lane.data.times[lane.row];
    const std::int64_t next_test = (lane.tries / kStepsBetweenTests + 1) * kStepsBetweenTests;
    lane.plain_tries = lane.was_rejected ? 0 : std::min(next_test, settings_.max_steps) - 1;
    const double h = lane.end - t_[l], factor = h / std::exchange(h_[l], h);
    for (std::int64_t i = l * n_; i < (l + 1) * n_; ++i) step_.slope[i] *= factor;
  }

  void finish_step(std::int64_t l) {
    Lane& lane = lane_[l];
    if (lane.needs_slope) return start(l);
    const double growth = growth_[l];
    ++lane.tries;
    if (!(error_[l] <= 1)) {
      // With a smooth f, the second try nearly always succeeds.
      const bool is_first_step = lane.rejections + 1 == lane.tries && lane.tries < kStepsBetweenTests;
      if (lane.was_rejected && !is_first_step) return give_up(l);
      ++lane.rejections;
      lane.was_rejected = true;
      return propose(l, abs(h_[l]) * growth);
    }
    if (lane.tries % kStepsBetweenTests == 0 && settings_.may_be_implicit()) {
      const bool is_stiff = method_.is_stiff(1, stiffness_limit(step_.rtol), l * n_, n_);
      if (std::exchange(lane.was_stiff, is_stiff) && is_stiff) return give_up(l);
    }
    write_rows(l);
    if (lane.row == settings_.times) return finish(l);
    for (std::int64_t i = l * n_; i < (l + 1) * n_; ++i) {
      step_.y[i] = step_.next[i];
      step_.slope[i] = method_.last_slope()[i];
    }
    t_[l] = lane.end;
    measure(l);
    propose(l, abs(h_[l]) * smaller(growth, std::exchange(lane.was_rejected, false) ? 1 : kMostGrowth));
  }

  void write_rows(std::int64_t l) {
    Lane& lane = lane_[l];
    const auto is_reached = [&] {
      const double left = lane.row < settings_.times ? lane.end - lane.data.times[lane.row] : -h_[l];
      return left == 0 || (left > 0) == (h_[l] > 0);
    };
    if (is_reached()) method_.fit(1, polynomial_, l * n_, n_);
    for (; is_reached(); ++lane.row)
      evaluate_polynomial(code_, polynomial_, n_, (lane.data.times[lane.row] - t_[l]) / h_[l],
                          lane.data.rows + lane.row * n_);
  }

  void finish(std::int64_t l) {
    const Lane& lane = lane_[l];
    lane.data.counts[kSteps] = lane.tries - lane.rejections;
    lane.data.counts[kRejections] = lane.rejections;
    lane.data.counts[kEvents] = 0;
    lane.data.counts[kRowsReached] = settings_.times;
    refill(l);
  }

  static constexpr double kNoLength = 0x1p-200;
  static constexpr std::int64_t kStepsBetweenTests = 32;

  SideBySide& code_;
  Batch* batch_;
  const Settings& settings_;
  std::int64_t n_, lanes_;
  Settings together_;
  Step<SideBySide> step_;
  DormandPrince<SideBySide> method_;
  double *errors_, *polynomial_;
  Lane lane_[kMaxLanes];
  double t_[kMaxLanes] = {}, h_[kMaxLanes] = {};
  float error_[kMaxLanes] = {}, growth_[kMaxLanes] = {};
  std::int64_t examples_ = 0, next_example_ = 0, busy_ = 0;
};

}  // namespace

std::size_t batch_bytes(const Settings& settings, std::int64_t lanes) {
  SideBySide code;
  const Lanes laid_out(code, nullptr, settings, lanes);
  return code.bytes();
}

Fault run_batch(Batch& batch, const Settings& settings, std::int64_t examples, std::int64_t lanes, double* memory) {
  SideBySide code(memory);
  Lanes(code, &batch, settings, lanes).run(examples);
  return code.fault();
}

}  // namespace spool::detail::ode
