#include <spool/tape.hpp>

#include "core/shapes.hpp"
#include "graph/traced_gradients.hpp"
#include "reverse/recorder.hpp"
#include "statements/real_access.hpp"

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
    ScalarTape::close();  // A user's operator may have opened it, while this was suspended.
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

Vars gradients_on(Recorder& recorder, const Var& y, const Vars& xs, const Var& cotangent, Recorder::Targets kind,
                  Sweep* scalars = nullptr) {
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
  Vars gradients = recorder.backward({&source, 1}, {&seed, 1}, xs, kind, scalars);
  ScalarTape::close();  // A rule may have opened it, though there is a NoGrad inside this tape.
  return gradients;
}

// The slot of a Real on the recorder's scalar tape, or 0.
std::uint32_t slot_on(const Recorder& recorder, const Real& x) {
  return recorder.scalars() ? recorder.scalars()->slot_of(RealAccess::key(x)) : 0;
}

// Watches scalars by copying their slots, and makes no Var. It declines unless the recorder is the innermost
// interpreter and takes statements, and each scalar is a constant or a slot.
SPOOL_ALWAYS_INLINE inline bool watch_in_place(Recorder& recorder, std::span<const Real> xs, Real* watched) {
  if (context.top != &recorder) return false;
  const ScalarTape* tape = recorder.scalars();
  if (!tape) {
    const ScalarScope scope;
    if (scope.innermost != &recorder) return false;
    tape = scope.tape;
  }
  const auto slot_of = [&](const Real& x) { return tape ? tape->slot_of(RealAccess::key(x)) : 0; };
  bool are_constants = true;
  for (const Real& x : xs) {
    if (!x.is_constant() && slot_of(x) == 0) return false;
    are_constants = are_constants && x.is_constant();
  }
  if (are_constants) {
    std::uint64_t key = recorder.watch_scalars(0, xs.size());
    for (const Real& x : xs) *watched++ = RealAccess::make(RealAccess::number(x), key++);
  } else {
    for (const Real& x : xs)
      *watched++ = RealAccess::make(RealAccess::number(x), recorder.watch_scalars(slot_of(x), 1));
  }
  return true;
}

SPOOL_NOINLINE void watch_as_var(Tape& tape, Recorder& recorder, std::span<const Real> xs, Real* watched) {
  const Var packed = tape.watch(pack(xs));
  const std::vector<Real> unpacked = directly_under(recorder, [&] { return unpack(packed); });
  std::copy(unpacked.begin(), unpacked.end(), watched);
}

[[noreturn]] void fail_untracked_scalar(std::size_t i) {
  fail("gradient: this tape does not track x {}. Compute with the result of tape.watch(x)", i);
}

// The gradient that a sweep has left in a slot. If it is a constant, it gets `key`, which carries the thread mark.
template <class AnySweep>
SPOOL_ALWAYS_INLINE inline Real swept_gradient(const AnySweep& sweep, std::uint32_t slot, std::uint64_t key) {
  if (context.checking == Checking::on) check_swept(pack(sweep.at(slot)));
  const Real gradient = sweep.at(slot);
  return gradient.is_constant() ? RealAccess::make(RealAccess::number(gradient), key) : gradient;
}

std::uint64_t key_for_gradients(const Recorder& recorder) {
  return others_are_recording() ? marked_key(recorder.mark()) : 0;
}

// For a tape that holds nothing but statements, as one inside a loop usually does. This makes no Var at all.
template <class AnySweep>
void sweep_statements(Recorder& recorder, std::uint32_t y, std::span<const Real> xs, Real* gradients) {
  const ScalarTape::Position end = recorder.scalars_end();
  AnySweep sweep(recorder);
  sweep.grow(end.slots);
  if (y < end.slots) sweep.set_to_one(y);
  sweep.pull_back(recorder.first_statement(), end);
  const std::uint64_t key = key_for_gradients(recorder);
  for (const Real& x : xs) *gradients++ = swept_gradient(sweep, slot_on(recorder, x), key);
}

SPOOL_NOINLINE void walk_to_scalars(Recorder& recorder, const Real& y, std::span<const Real> xs, Real* gradients) {
  const auto var_of = [&](const Real& x) { return directly_under(recorder, [&] { return pack(x); }); };
  const Var source = var_of(y);
  if (is_plain(source) && !y.is_constant() && slot_on(recorder, y) == 0 && !recorder.follows(source)) fail_unrecorded();
  Vars boxed;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (slot_on(recorder, xs[i]) != 0) continue;
    boxed.push_back(var_of(xs[i]));
    if (!recorder.is_tracked(seen_by(recorder.id(), boxed.back()))) fail_untracked_scalar(i);
  }
  std::unique_ptr<ScalarSweep> sweep;
  if (recorder.scalars()) {
    const auto outside = recorder.suspend();
    sweep = make_scalar_sweep(recorder);
  }
  const Vars of_boxed = gradients_on(recorder, source, boxed, {}, Recorder::Targets::scalars_too, sweep.get());
  const auto outside = recorder.suspend();
  auto next = of_boxed.begin();
  const std::uint64_t key = key_for_gradients(recorder);
  for (const Real& x : xs) {
    const std::uint32_t slot = slot_on(recorder, x);
    *gradients++ = slot != 0 ? swept_gradient(*sweep, slot, key) : unpack(*next++)[0];
  }
  ScalarTape::close();
}

void scalar_gradients(Recorder& recorder, const Real& y, std::span<const Real> xs, Real* gradients) {
  if (context.top != &recorder) require_usable(recorder);
  const std::uint32_t source = slot_on(recorder, y);
  bool only_statements = source != 0 && !recorder.has_crossings();
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const std::uint32_t slot = slot_on(recorder, xs[i]);
    only_statements = only_statements && slot != 0;
    if (slot == 0) continue;
    recorder.track_up_to(slot + std::size_t{1});
    if (!recorder.tracks(slot)) fail_untracked_scalar(i);
  }
  if (!only_statements) return walk_to_scalars(recorder, y, xs, gradients);
  const auto outside = recorder.suspend();
  if (NumberSweep::suits(recorder)) return sweep_statements<NumberSweep>(recorder, source, xs, gradients);
  recorder.track_up_to(source + std::size_t{1});
  sweep_statements<RealSweep>(recorder, source, xs, gradients);
}

}  // namespace

Tape::Tape() : recorder_(std::make_unique<Recorder>(Recorder::Tracks::parameters_too)) {}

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

Real Tape::watch(const Real& x) {
  Real watched;
  if (!watch_in_place(*recorder_, {&x, 1}, &watched)) watch_as_var(*this, *recorder_, {&x, 1}, &watched);
  return watched;
}

std::vector<Real> Tape::watch(std::span<const Real> xs) {
  std::vector<Real> watched(xs.size());
  if (!watch_in_place(*recorder_, xs, watched.data())) watch_as_var(*this, *recorder_, xs, watched.data());
  return watched;
}

std::vector<Real> Tape::watch(std::span<const double> xs) { return watch(std::vector<Real>(xs.begin(), xs.end())); }

Real Tape::gradient(const Real& y, const Real& x) {
  Real gradient;
  scalar_gradients(*recorder_, y, {&x, 1}, &gradient);
  return gradient;
}

std::vector<Real> Tape::gradient(const Real& y, std::span<const Real> xs) {
  std::vector<Real> gradients(xs.size());
  scalar_gradients(*recorder_, y, xs, gradients.data());
  return gradients;
}

std::vector<Real> Tape::watch(std::initializer_list<Real> xs) { return watch(std::span(xs)); }

std::vector<Real> Tape::gradient(const Real& y, std::initializer_list<Real> xs) { return gradient(y, std::span(xs)); }

NoGrad::NoGrad() : interpreter_(std::make_unique<GradientStopper>()) {}

NoGrad::~NoGrad() { Interpreter::retire(std::move(interpreter_)); }

}  // namespace spool
