#include <spool/tape.hpp>

#include "core/shapes.hpp"
#include "graph/traced_gradients.hpp"
#include "reverse/real_access.hpp"
#include "reverse/recorder.hpp"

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
  bool only_differentiates() const override { return true; }

  void process(const Call& call, Var* outputs) override {
    const auto outside = suspend();
    SmallVector<Var, 3> inputs;
    for (const Var& input : call.inputs) {
      const bool depends = !is_plain(input) || has_provenance(tensor_of(input));
      const bool flows = depends && is_float(input.dtype()) && call.op.is_differentiable();
      inputs.push_back(flows ? stop_gradient(input) : input);
    }
    apply({call.op, inputs, call.attrs, call.outputs}, outputs);
  }
};

void require_usable(const Recorder& recorder) {
  if (!recorder.is_active())
    fail("a Tape works only on the thread that made it, and not inside its own gradient rules");
}

// Calls `f` with this tape as the innermost interpreter. Otherwise a NoGrad inside the tape would turn all Reals into
// constants.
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

Vars gradients_on(Recorder& recorder, const Var& y, const Vars& xs, const Var& cotangent, Recorder::Targets kind) {
  require_usable(recorder);
  if (!is_float(y.dtype())) fail("gradient: y is {}, and only floats have gradients", describe(y.dtype(), dims(y)));
  const auto outside = recorder.suspend();
  const Var source = seen_by(recorder.id(), y);
  if (!recorder.follows(source)) {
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
  return recorder.backward({&source, 1}, {&seed, 1}, xs, kind);
}

}  // namespace

Tape::Tape() : recorder_(std::make_unique<Recorder>(Recorder::Tracks::parameters_too, Recorder::Walks::in_place)) {}

Tape::~Tape() { Interpreter::retire(std::move(recorder_)); }

Var Tape::watch(const Var& x) {
  require_usable(*recorder_);
  if (owner_of(without_stale_tags(x)) > recorder_->id())
    fail("watch: the value belongs to a tape or transform inside this one");
  return recorder_->watch(x);
}

Var Tape::gradient(const Var& y, const Var& x, const Var& cotangent) { return gradient(y, Vars{x}, cotangent)[0]; }

Vars Tape::gradient(const Var& y, const Vars& xs, const Var& cotangent) {
  return gradients_on(*recorder_, y, xs, cotangent, Recorder::Targets::listed);
}

void Tape::backward(const Var& y, const Var& cotangent) {
  require_usable(*recorder_);
  // This adds `y` to the parameters if it is one, or a view of one.
  if (y.defined()) recorder_->follows(seen_by(recorder_->id(), y));
  const Vars parameters = recorder_->parameters();
  const Vars gradients = gradients_on(*recorder_, y, parameters, cotangent, Recorder::Targets::every_parameter);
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
  if (is_plain(source) && !y.is_constant() && !recorder.follows(source)) fail_unrecorded();
  Vars boxed;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (slot_of(xs[i]) != 0) continue;
    boxed.push_back(var_of(xs[i]));
    if (!recorder.is_tracked(seen_by(recorder.id(), boxed.back())))
      fail("gradient: this tape does not track x {}. Compute with the result of tape.watch(x)", i);
  }
  const Vars of_boxed = gradients_on(recorder, source, boxed, {}, Recorder::Targets::scalars_too);
  const auto outside = recorder.suspend();
  std::vector<Real> gradients;
  gradients.reserve(xs.size());
  auto next = of_boxed.begin();
  const std::uint64_t key = others_are_recording() ? marked_key(recorder.mark()) : 0;
  for (const Real& x : xs) {
    gradients.push_back(slot_of(x) != 0 ? RealAccess::make(recorder.scalars().cotangent_at(slot_of(x)), key)
                                        : unpack(*next++)[0]);
  }
  return gradients;
}

NoGrad::NoGrad() : interpreter_(std::make_unique<GradientStopper>()) {}

NoGrad::~NoGrad() { Interpreter::retire(std::move(interpreter_)); }

}  // namespace spool
