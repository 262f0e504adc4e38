// solve_ode() on Reals that tapes and jvps track.
//
// f is a C++ function that may branch, and its parameters are whatever it captures. So each call of it is recorded on
// the scalar tape, and every earlier slot that those statements read is a parameter. A forward sweep over them gives
// the slope of the sensitivities to all parameters. For a higher order, that sweep is recorded as Reals and swept
// again.
//
// The integrator thus finds the solution's Taylor coefficients. The results are that polynomial in the parameters,
// which is all that the tapes ever differentiate.
#include <spool/ode.hpp>
#include <spool/ops/pointwise.hpp>
#include <unordered_map>

#include "statements/real_access.hpp"
#include "statements/sweep.hpp"

namespace spool::detail {
namespace {

using Reals = std::vector<Real>;
using Position = ScalarTape::Position;

struct NeedsGraph {};

class Sensitivities {
 public:
  Sensitivities(const OdeMap<Real>& map, const Reals& y0, ScalarSolve& solve)
      : map_(map), y0_(y0), solve_(solve), tape_(ScalarScope().tape), order_(tape_ ? tape_->members().size() : 0) {}
  Sensitivities(const Sensitivities&) = delete;
  Sensitivities& operator=(const Sensitivities&) = delete;

  /// Finds the parameters that the start shows. A branch that is taken later, or an event, may show more.
  void probe() {
    for (const Real& element : y0_) note(element);
    std::vector<double> numbers;
    for (const Real& element : y0_) numbers.push_back(RealAccess::number(element));
    evaluate({}, solve_.times[0], numbers);
  }

  Reals solve() {
    const OdeMap<double> map = [this](const OdeRequest& request, double t, const std::vector<double>& y) {
      return evaluate(request, t, y);
    };
    // Duals around the Reals do not tell when they branch.
    const std::size_t by_duals = solve_.differentiated;
    if (tape_ && by_duals == 0) {
      solve_.may_branch = [this](double t, const double* y, bool captured_only) {
        return branched_keys() != 0 && (!(captured_only || lanes_ == 0) || branches_on_captures(t, y));
      };
    }
    const Scoped keys(branched_keys(), std::uint64_t{0});
    std::vector<double> rows;
    do {
      lanes_ = parameters_.size();
      first_own_slot_ = std::min(first_own_slot_, tape_ ? tape_->end().slots : 0);
      const std::vector<double> state = start();
      // Even with no lanes, a tracked value may decide where f jumps.
      if (tape_ && (lanes_ > 0 || by_duals == 0)) solve_.differentiated = state.size() / (lanes_ + 1);
      rows = integrate(map, state, solve_);
    } while (lanes_ != parameters_.size());
    return polynomials(rows);
  }

 private:
  static constexpr std::int64_t kMaxStates = 1 << 24;
  static constexpr std::size_t kNoLane = std::numeric_limits<std::size_t>::max();

  std::size_t states() const {
    const double count = static_cast<double>(y0_.size()) * std::pow(static_cast<double>(lanes_ + 1), order_);
    if (count > kMaxStates) {
      fail("odeint: on Reals, derivatives of order {} in {} parameters make a state of over {} elements: use Vars",
           order_, lanes_, kMaxStates);
    }
    return static_cast<std::size_t>(count);
  }

  // A parameter that is new has no lane until the next solve.
  std::size_t lane_of(std::uint32_t slot) {
    if (slot >= first_own_slot_)
      fail("odeint: f(t, y) keeps a Real from one call to the next, so its derivatives cannot be told apart");
    const auto [place, is_new] = lanes_by_slot_.try_emplace(slot, parameters_.size());
    if (is_new) parameters_.push_back(slot);
    return place->second < lanes_ ? place->second : kNoLane;
  }

  std::uint32_t slot_of(const Real& x) {
    const std::uint64_t key = RealAccess::key(x);
    if (key == 0) return 0;
    if ((key & kBoxed) != 0) throw NeedsGraph();
    const std::uint32_t slot = tape_ ? tape_->slot_of(key) : 0;
    if (slot == 0 && !tape_ && ScalarScope().tape) throw NeedsGraph();
    if (slot == 0) foreign_key_ = key;
    return slot;
  }

  void note(const Real& x) {
    if (const std::uint32_t slot = slot_of(x)) lane_of(slot);
  }

  // The state has a block for each list of `order_` digits. A digit is 0, or names a parameter to differentiate in.
  std::vector<double> start() {
    std::vector<double> state(states());
    for (std::size_t i = 0; i < y0_.size(); ++i) {
      state[i] = RealAccess::number(y0_[i]);
      const std::uint32_t slot = slot_of(y0_[i]);
      for (std::size_t stride = y0_.size(); slot != 0 && stride < state.size(); stride *= lanes_ + 1)
        state[(lane_of(slot) + 1) * stride + i] = 1;
    }
    return state;
  }

  Reals fresh_inputs(const double* numbers, std::size_t count) const {
    Reals inputs(numbers, numbers + count);
    if (!tape_) return inputs;
    const std::uint32_t first = tape_->add_copies(0, count);
    for (std::size_t i = 0; i < count; ++i) inputs[i] = RealAccess::make(numbers[i], tape_->first_key() + first + i);
    return inputs;
  }

  // The outermost digit is swept with numbers.
  std::vector<double> evaluate(const OdeRequest& request, double t, const std::vector<double>& y) {
    if (!tape_) {
      std::vector<double> numbers;
      for (const Real& value : map_(request, t, {y.begin(), y.end()})) {
        note(value);
        numbers.push_back(RealAccess::number(value));
      }
      return numbers;
    }
    const std::size_t count = y.size() / (lanes_ + 1), crossings = tape_->crossings();
    const Position begin = tape_->end();
    const bool only_values = request.kind == OdeRequest::watch;
    const Reals values = only_values ? map_(request, t, {y.data(), y.data() + y0_.size()})
                                     : record(order_ - 1, request, t, fresh_inputs(y.data(), count), begin);
    if (tape_->crossings() != crossings) throw NeedsGraph();
    std::vector<double> result(values.size() * (only_values ? 1 : lanes_ + 1));
    for (std::size_t i = 0; i < values.size(); ++i) {
      slot_of(values[i]);
      result[i] = RealAccess::number(values[i]);
    }
    if (only_values) return result;
    sweep_numbers(begin, y, count);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double* tangents = tangents_of(slot_of(values[i]), begin, 0);
      for (std::size_t lane = 0; lane < lanes_; ++lane) result[(lane + 1) * values.size() + i] = tangents[lane];
    }
    return result;
  }

  // The function of a state with `digits` digits, whose elements are the slots from `begin` on.
  Reals record(std::size_t digits, const OdeRequest& request, double t, const Reals& y, const Position& begin) {
    if (digits == 0) return map_(request, t, y);
    const std::size_t count = y.size() / (lanes_ + 1);
    const Position first = tape_->end();
    Reals results = record(digits - 1, request, t, {y.data(), y.data() + count}, begin);
    const Position end = tape_->end();
    std::vector<std::uint32_t> slots;
    for (const Real& result : results) slots.push_back(slot_of(result));
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
      const auto outside = [&](std::uint32_t slot) -> Real {
        if (slot < begin.slots) return lane_of(slot) == lane ? 1 : 0;
        return y[(lane + 1) * count + slot - begin.slots];
      };
      for (const Real& tangent : tangents_of_statements(*tape_, first, end, outside, slots)) results.push_back(tangent);
    }
    return results;
  }

  // A slot's row of `tangents_`. One from before `begin` is written into a spare row, of which there are two.
  const double* tangents_of(std::uint32_t slot, const Position& begin, std::size_t spare) {
    if (slot >= begin.slots) return tangents_.data() + (2 + slot - begin.slots) * lanes_;
    double* row = tangents_.data() + spare * lanes_;
    std::fill_n(row, lanes_, 0);
    if (const std::size_t lane = slot == 0 ? kNoLane : lane_of(slot); lane != kNoLane) row[lane] = 1;
    return row;
  }

  void sweep_numbers(const Position& begin, const std::vector<double>& y, std::size_t count) {
    const Position end = tape_->end();
    tangents_.resize(std::max(tangents_.size(), (2 + end.slots - begin.slots) * lanes_));
    double* row = tangents_.data() + 2 * lanes_;
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t lane = 0; lane < lanes_; ++lane) *row++ = y[(lane + 1) * count + i];
    }
    const double* partials = tape_->partials() + begin.partials;
    for (std::size_t slot = begin.slots + count; slot < end.slots; ++slot, row += lanes_) {
      const Statement statement = tape_->statements()[slot];
      const double *a = tangents_of(statement.first(), begin, 0), *b = tangents_of(statement.second(), begin, 1);
      double p = 1, q = statement.subtracts() ? -1 : 1;
      if (statement.has_partials()) {
        p = *partials++;
        q = statement.has_two_partials() ? *partials++ : 0;
      }
      if (std::isfinite(p + q)) {
        for (std::size_t lane = 0; lane < lanes_; ++lane) row[lane] = a[lane] * p + b[lane] * q;
        continue;
      }
      // A tangent of zero stays zero.
      for (std::size_t lane = 0; lane < lanes_; ++lane)
        row[lane] = (a[lane] == 0 ? 0 : a[lane] * p) + (b[lane] == 0 ? 0 : b[lane] * q);
    }
  }

  // With a constant y, whatever is tracked in a branch was captured.
  bool branches_on_captures(double t, const double* y) {
    const Scoped keys(branched_keys(), std::uint64_t{0});
    map_({}, t, {y, y + y0_.size()});
    return branched_keys() != 0;
  }

  // Horner's rule, from the term of this degree on. `stride` is the step of that degree's digit.
  Real polynomial(const double* coefficient, std::size_t degree, std::size_t stride) const {
    Real change;
    for (std::size_t lane = 0; degree < order_ && lane < lanes_; ++lane) {
      // The tape keeps no values, so a slot with the value zero stands for the parameter's change.
      const Real delta = RealAccess::make(0, tape_->first_key() + parameters_[lane]);
      change += delta * polynomial(coefficient + (lane + 1) * stride, degree + 1, stride * (lanes_ + 1));
    }
    return *coefficient + (degree == 0 ? change : change / static_cast<double>(degree + 1));
  }

  Reals polynomials(const std::vector<double>& rows) const {
    const std::size_t size = y0_.size(), row_size = states();
    Reals results;
    results.reserve(solve_.times.size() * size);
    for (std::size_t row = 0; row < solve_.times.size(); ++row) {
      for (std::size_t i = 0; i < size; ++i) results.push_back(polynomial(&rows[row * row_size + i], 0, size));
    }
    // If another thread's tape tracks what f read, it has to find that in the results, to reject them.
    for (std::size_t i = 0; foreign_key_ != 0 && i < results.size(); ++i)
      results[i] += RealAccess::make(0, foreign_key_);
    return results;
  }

  const OdeMap<Real>& map_;
  const Reals& y0_;
  ScalarSolve& solve_;
  /// Null if nothing tracks any Real.
  ScalarTape* tape_;
  std::size_t order_;
  /// The parameters' slots. The first `lanes_` have blocks in the state.
  std::vector<std::uint32_t> parameters_;
  std::unordered_map<std::uint32_t, std::size_t> lanes_by_slot_;
  std::size_t lanes_ = 0;
  std::size_t first_own_slot_ = std::numeric_limits<std::size_t>::max();
  /// A key that this thread's tape does not know.
  std::uint64_t foreign_key_ = 0;
  std::vector<double> tangents_;
};

// A FiniteCheck would turn each operation into an operator. It sees the results instead.
class Unchecked {
 public:
  Unchecked() = default;
  Unchecked(const Unchecked&) = delete;
  Unchecked& operator=(const Unchecked&) = delete;
  ~Unchecked() { ScalarTape::close(); }

 private:
  Scoped<Checking> checking_{context.checking, Checking::off};
};

Function on_vars(const RealSlope& f) {
  return [&f](const Var& t, const Var& y) { return pack(f(unpack(t)[0], unpack(y))); };
}

}  // namespace

std::optional<Reals> integrate(const OdeMap<Real>& map, const Reals& y0, ScalarSolve& solve) try {
  // An event's derivatives are worked out on a tape, whose values a tracer would hide.
  if (active_tracer() && !solve.events.empty()) return {};
  const Unchecked unchecked;
  Sensitivities sensitivities(map, y0, solve);
  sensitivities.probe();
  return sensitivities.solve();
} catch (const NeedsGraph&) {
  return {};
}

ScalarOdeSolution<Real> solve_as_graph(const RealSlope& f, const Reals& y0, const Reals& times,
                                       const std::vector<ScalarOdeEvent<Real>>& events, const OdeOptions& options) {
  std::vector<OdeEvent> on_graph;
  for (const ScalarOdeEvent<Real>& event : events) {
    const auto when = [&event](const Var& t, const Var& y) { return pack(event.when(unpack(t)[0], unpack(y))); };
    on_graph.push_back({when, event.jump ? std::optional(on_vars(event.jump)) : std::nullopt, event.crossing});
  }
  const OdeSolution solved = solve_ode(on_vars(f), pack(y0), pack(times), on_graph, options);
  const auto real = [](const Var& x) { return unpack(cast(x, float64))[0]; };
  ScalarOdeSolution<Real> solution{
      {}, real(solved.end_time), real(solved.steps), real(solved.rejections), real(solved.events)};
  const Reals rows = unpack(solved.y);
  for (std::size_t i = 0; i < times.size(); ++i)
    solution.y.emplace_back(rows.data() + i * y0.size(), rows.data() + (i + 1) * y0.size());
  return solution;
}

Reals integrate_as_graph(const OdeMap<Real>& map, const Reals& y0, ScalarSolve& solve) {
  if (!solve.events.empty()) fail("solve_ode: events on Duals cannot be traced: use Reals, with jvp() or jacobian()");
  const auto slope = [&](const Real& t, const Reals& y) { return map({}, t, y); };
  const ScalarOdeSolution<Real> solution =
      solve_as_graph(slope, y0, {solve.times.begin(), solve.times.end()}, {}, solve.options);
  solve.steps = solution.steps;
  solve.rejections = solution.rejections;
  solve.rows_reached = solve.times.size();
  Reals rows;
  for (const Reals& row : solution.y) rows.insert(rows.end(), row.begin(), row.end());
  return rows;
}

int order_of_reals() {
  int order = 0;
  for (const Interpreter* active = context.top; active; active = active->below())
    order += active->only_differentiates() && !active->stops_gradients() ? 1 : 0;
  return order;
}

}  // namespace spool::detail
