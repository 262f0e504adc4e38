// The graphs that the integrator calls, for one call of Odeint or OdeintGradient whose sizes are known.
#pragma once

#include <array>

#include "ode/problem.hpp"

namespace spool::detail {

/// Each is a function of ode::System. The first three are attributes, and the others are their derivatives.
enum OdePart : std::uint8_t { kSlope, kWatch, kJump, kAlong, kPullSlope, kPullJump, kOdeParts };

struct OdeParts {
  explicit OdeParts(const Call& call);

  /// The most inputs that a part has before the captures.
  static constexpr std::size_t kMaxOwnInputs = EventPoint::kSize + 1;

  struct Part {
    /// Null if it is not needed.
    Subgraph graph;
    /// Its own inputs, which are float64, and then the captures.
    std::vector<Tensor> inputs;
    Types result;
  };

  std::array<Part, kOdeParts> parts;
  ode::Settings settings;
  /// Whether a jump in the slope is refused even if it is at a time, and not at a state.
  bool refuses_all_jumps;
  bool is_gradient;
  /// For a gradient: the elements of each result, and the total of all but the first.
  std::vector<std::int64_t> result_sizes;
  std::int64_t parameters = 0;
};

/// A function that captures nothing, as a graph for a GraphBinder.
Subgraph trace_part(const Function& f, std::span<const Tensor> inputs);

/// A System made of those graphs. `Run` is called with a part, its own inputs and its result.
template <class Code, class Run>
class GraphSystem final : public ode::System<Code> {
 public:
  using Number = typename Code::Number;
  using Array = typename Code::Array;
  using Input = typename Code::Input;
  using Bracket = typename ode::System<Code>::Bracket;

  /// A graph reads its scalars from memory: `numbers` has room for three.
  GraphSystem(const OdeParts& parts, Array numbers, Run run) : parts_(parts), numbers_(numbers), run_(std::move(run)) {}

  void slope(Number t, Input y, Array result) override { run(kSlope, result, put(0, t), y); }
  void along(Number t, Input y, Input direction, Array result) override {
    run(kAlong, result, put(0, t), y, direction);
  }
  void watch(Number t, Input y, Array values) override { run(kWatch, values, put(0, t), y); }
  void jump(const Bracket& at, Array next) override { run_at(kJump, next, at); }
  void pull_slope(Number t, Input y, Input cotangent, Array result) override {
    run(kPullSlope, result, put(0, t), y, cotangent);
  }
  void pull_jump(const Bracket& at, Input cotangent, Array result) override {
    run_at(kPullJump, result, at, cotangent);
  }
  bool may_branch(Number /*t*/, Input /*y*/, bool captured_only) override {
    return !captured_only || parts_.refuses_all_jumps;
  }

 private:
  Input put(std::int64_t place, const Number& number) {
    numbers_[place] = number;
    return numbers_ + place;
  }

  template <class... Inputs>
  void run(OdePart part, Array result, Inputs... inputs) {
    run_(this->code(), part, std::array<Input, sizeof...(Inputs)>{inputs...}, result);
  }

  template <class... Inputs>
  void run_at(OdePart part, Array result, const Bracket& at, Inputs... more) {
    const Input event = put(0, this->code().number(at.event)), time_before = put(1, at.time_before);
    run(part, result, event, time_before, at.before, put(2, at.time), at.after, more...);
  }

  const OdeParts& parts_;
  Array numbers_;
  Run run_;
};

/// The ways in which the two operators run.
bool evaluate_odeint(const Call& call, Var* outputs);
Kernel drive_odeint(const Call& call, const Types& outputs, const GraphBinder& bind);
void emit_odeint(const Emission& call);

}  // namespace spool::detail
