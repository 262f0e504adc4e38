#include <spool/tape.hpp>

#include "core/shapes.hpp"
#include "graph/traced_gradients.hpp"
#include "reverse/recorder.hpp"
#include "scalars/real_access.hpp"

namespace spool {

using namespace detail;

namespace {

// Stops the gradient of every input, so that the scope also holds in a traced graph.
class GradientStopper final : public Interpreter {
 public:
  GradientStopper() {
    activate();
    ScalarTape::close();
  }

  bool stops_gradients() const override { return true; }

  void process(const Call& call, Var* outputs) override {
    const auto outside = suspend();
    SmallVector<Var, 3> inputs;
    for (const Var& input : call.inputs) {
      const bool flows = !is_plain(input) && is_float(input.dtype()) && call.op.derivative != Derivative::none;
      inputs.push_back(flows ? stop_gradient(input) : input);
    }
    apply({call.op, inputs, call.attrs, call.outputs}, outputs);
  }
};

void require_usable(const Recorder& recorder) {
  if (!recorder.is_active())
    fail("a Tape works only on the thread that made it, and not inside its own gradient rules");
}

// Calls `f` as if nothing were inside the tape. A NoGrad there would make constants of all Reals.
template <class F>
auto directly_under(Recorder& recorder, F f) {
  require_usable(recorder);
  const Scoped innermost(context.top, &recorder);
  auto result = f();
  ScalarTape::close();
  return result;
}

[[noreturn]] void fail_unrecorded() {
  fail("gradient: this tape did not record y, which was computed before the tape began or under another one");
}

}  // namespace

Tape::Tape() : recorder_(std::make_unique<Recorder>(Recorder::Tracks::parameters_too, Recorder::Walks::in_place)) {}

Tape::~Tape() = default;

Var Tape::watch(const Var& x) {
  require_usable(*recorder_);
  if (owner_of(without_stale_tags(x)) > recorder_->id())
    fail("watch: the value belongs to a tape or transform inside this one");
  return recorder_->watch(x);
}

Var Tape::gradient(const Var& y, const Var& x, const Var& cotangent) { return gradient(y, Vars{x}, cotangent)[0]; }

Vars Tape::gradient(const Var& y, const Vars& xs, const Var& cotangent) {
  Recorder& recorder = *recorder_;
  require_usable(recorder);
  if (!is_float(y.dtype())) fail("gradient: y is {}, and only floats have gradients", describe(y.dtype(), dims(y)));
  const auto outside = recorder.suspend();
  const Var source = seen_by(recorder.id(), y);
  if (!recorder.is_tracked(source)) {
    const bool stale = owner_of(without_stale_tags(y)) != owner_of(y);
    if (stale || !recorder.has_seen_operators()) fail_unrecorded();
  }
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!is_float(xs[i].dtype())) fail("gradient: x {} is {}, and only floats have gradients", i, xs[i].dtype());
    if (!recorder.is_tracked(seen_by(recorder.id(), xs[i]))) {
      fail("gradient: this tape does not track x {}. Make it a parameter(), or compute with tape.watch(x)", i);
    }
  }
  const Var seed = cotangent.defined() ? conformed(cotangent, source, "cotangent") : ones_like(source);
  return recorder.pull({&source, 1}, {&seed, 1}, xs);
}

void Tape::backward(const Var& y, const Var& cotangent) {
  Vars parameters = recorder_->parameters();
  const auto is_y = [&](const Var& parameter) { return cell_of(parameter) == cell_of(y); };
  if (y.is_parameter() && std::none_of(parameters.begin(), parameters.end(), is_y)) parameters.push_back(y);
  const Vars gradients = gradient(y, parameters, cotangent);
  const auto outside = recorder_->suspend();
  for (std::size_t i = 0; i < parameters.size(); ++i)
    accumulate_gradient(parameters[i], gradients[i], [](const Var& a, const Var& b) { return a + b; });
}

Real Tape::watch(const Real& x) { return watch(std::span(&x, 1))[0]; }

std::vector<Real> Tape::watch(std::span<const Real> xs) {
  const Var watched = watch(pack(xs));
  return directly_under(*recorder_, [&] { return unpack(watched); });
}

std::vector<Real> Tape::watch(std::span<const double> xs) { return watch(std::vector<Real>(xs.begin(), xs.end())); }

Real Tape::gradient(const Real& y, const Real& x) { return gradient(y, std::span(&x, 1))[0]; }

std::vector<Real> Tape::gradient(const Real& y, std::span<const Real> xs) {
  Recorder& recorder = *recorder_;
  const auto var_of = [&](const Real& x) { return directly_under(recorder, [&] { return pack(x); }); };
  const auto slot_of = [&](const Real& x) {
    return recorder.keeps_statements() ? recorder.scalars().slot_of(RealAccess::key(x)) : 0;
  };
  const Var source = var_of(y);
  if (is_plain(source) && !y.is_constant()) fail_unrecorded();
  Vars boxed;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (slot_of(xs[i]) != 0) continue;
    boxed.push_back(var_of(xs[i]));
    if (!recorder.is_tracked(seen_by(recorder.id(), boxed.back())))
      fail("gradient: this tape does not track x {}. Compute with the result of tape.watch(x)", i);
  }
  const Vars of_boxed = gradient(source, boxed);
  const auto outside = recorder.suspend();
  std::vector<Real> gradients;
  gradients.reserve(xs.size());
  auto next = of_boxed.begin();
  for (const Real& x : xs)
    gradients.push_back(slot_of(x) != 0 ? recorder.scalars().cotangent_at(slot_of(x)) : unpack(*next++)[0]);
  return gradients;
}

NoGrad::NoGrad() : interpreter_(std::make_unique<GradientStopper>()) {}

NoGrad::~NoGrad() = default;

}  // namespace spool
