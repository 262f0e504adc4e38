#include "ode/problem.hpp"

#include <spool/control.hpp>
#include <spool/transforms.hpp>

#include "catalogue.hpp"
#include "modes/retrace.hpp"

namespace spool::detail {
namespace {

Attrs with_graphs(const OdeProblem& problem) {
  const Attrs attrs = problem.settings.with("slope", problem.slope);
  return problem.watch ? attrs.with("watch", problem.watch).with("jump", problem.jump) : attrs;
}

// Whether a node's result can jump while its inputs change smoothly.
bool can_jump(const Node& node) {
  const OpDef* op = node.op;
  return !op->is_differentiable() || op == &builtin<"Fmod">() || op == &builtin<"Remainder">() ||
         op == &builtin<"CopySign">() || op == &builtin<"Atan2">();
}

// Whether something that depends on the marked inputs can make a graph's results jump.
bool can_jump_with(const GraphData& graph, std::span<const bool> marked) {
  std::vector<bool> depends(graph.values.size());
  for (std::size_t i = 0; i < marked.size(); ++i) depends[graph.inputs[i]] = marked[i];
  for (const Node& node : graph.nodes) {
    bool reads = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      reads = reads || (depends[node.inputs[i]] && !node.op->shape_only.has(i));
    if (!reads) continue;
    if (any_node(node, can_jump) || !is_float(graph.type(node.first_output).dtype())) return true;
    std::fill_n(depends.begin() + node.first_output, node.outputs, true);
  }
  return false;
}

bool reads_time(const GraphData& slope) {
  const ValueId t = slope.inputs[0];
  return std::ranges::any_of(slope.nodes, [&](const Node& node) { return std::ranges::count(node.inputs, t) > 0; });
}

}  // namespace

std::vector<Tensor> EventPoint::types(const Var& state) {
  const Tensor number = make_abstract(float64, {}), y = make_abstract(float64, dims(state));
  return {number, number, y, number, y};
}

std::size_t first_capture(const Call& call) { return call.attrs.find("wanted") ? kOdeCotangent + 1 : kOdeCotangent; }

OdeProblem OdeProblem::of(const Call& call) {
  const auto optional = [&](std::string_view name) { return call.has(name) ? call.graph(name) : nullptr; };
  return {call[kOdeStart],           call[kOdeTimes],
          call[kOdeDiscontinuities], call.from(first_capture(call)),
          call.graph("slope"),       optional("watch"),
          optional("jump"),          call.attrs.without("slope").without("watch").without("jump").without("wanted")};
}

// They are traced as one graph and then cut apart, which gives them one list of captures.
void OdeProblem::trace(const Function& f, const Function& watches, const std::function<Var(const EventPoint&)>& jumps) {
  const bool has_events = settings.find("stops") != nullptr;
  const auto all = [&](const Vars& arguments) {
    const EventPoint at = EventPoint::of(arguments);
    if (!has_events) return Vars{f(at.time, at.after)};
    return Vars{f(at.time, at.after), watches(at.time, at.after), jumps(at)};
  };
  const Closure whole = trace_closure(all, EventPoint::types(y0));
  const auto cut = [&](std::size_t output, std::ptrdiff_t unused_inputs) {
    GraphData graph = *whole.graph;
    graph.outputs = {graph.outputs[output]};
    graph.inputs.erase(graph.inputs.begin(), graph.inputs.begin() + unused_inputs);
    prune(graph);
    return std::make_shared<const GraphData>(std::move(graph));
  };
  // A node with effects would stay in all three.
  if (has_events && whole.graph->has_effects)
    fail("solve_ode: with events, a user's operator in f or in an event must be declared with `.pure = true`");
  constexpr std::ptrdiff_t kBeforeTime = 3;
  captures = whole.captures;
  slope = cut(0, kBeforeTime);
  watch = has_events ? cut(1, kBeforeTime) : nullptr;
  jump = has_events ? cut(2, 0) : nullptr;
}

Var OdeProblem::slope_at(const Var& t, const Var& y) const { return Replay(*slope)(joined({t, y}, captures))[0]; }

Vars OdeProblem::solve() const {
  const OpDef& definition = defined_once<odeint_operator>();
  return definition.apply_all(joined({y0, times, discontinuities}, captures), with_graphs(*this), 2);
}

Vars OdeProblem::gradient(const Var& cotangent, const Shape& wanted) const {
  const OpDef& definition = defined_once<odeint_gradient_operator>();
  return definition.apply_all(joined({y0, times, discontinuities, cotangent}, captures),
                              with_graphs(*this).with("wanted", wanted), 1 + wanted.size());
}

ode::Settings settings_of(const Call& call) {
  const std::string& method = call.text("method");
  ode::Settings settings{.size = product(call.shape(), 1, call.shape().size()),
                         .blocks = call.shape()[0],
                         .times = call.shape(kOdeTimes)[0],
                         .discontinuities = call.shape(kOdeDiscontinuities)[0],
                         .method = method == "radau"            ? OdeMethod::radau
                                   : method == "dormand_prince" ? OdeMethod::dormand_prince
                                                                : OdeMethod::automatic,
                         .rtol = call.number("rtol"),
                         .atol = call.number("atol"),
                         .epsilon = call.number("epsilon"),
                         .max_steps = call.integer("max_steps"),
                         .max_step_size = call.number("max_step_size"),
                         .reads_time = reads_time(*call.graph("slope"))};
  settings.differentiated =
      settings.size * (first_capture(call) > kOdeCotangent ? settings.blocks : call.integer("differentiated"));
  settings.refuses_jumps = call.text("refused_jumps") != "none";
  for (std::size_t e = 0; call.has("stops") && e < call.integers("stops").size(); ++e)
    settings.events.push_back({static_cast<Crossing>(call.integers("crossings")[e]), call.integers("stops")[e] != 0});
  return settings;
}

Attrs for_derivative(const OdeProblem& problem, std::span<const bool> moving) {
  SmallVector<bool, 8> marked(2, false);
  for (const bool moves : moving) marked.push_back(moves);
  if (can_jump_with(*problem.slope, marked)) return problem.settings.with("refused_jumps", std::string("all"));
  marked[1] = true;
  const AttrValue* refused = problem.settings.find("refused_jumps");
  if ((refused && std::get<std::string>(*refused) != "none") || !can_jump_with(*problem.slope, marked))
    return problem.settings;
  return problem.settings.with("refused_jumps", std::string("in_state"));
}

Var tangent_after_event(const OdeProblem& problem, const EventPoint& at, const Var& tangent,
                        std::span<const Var> capture_tangents) {
  const Var event = cast(at.event, int64);
  const Function function = [&](const Vars& all) { return gather(Replay(*problem.watch)(all)[0], event); };
  const Vars point = joined({at.time_before, at.before}, problem.captures);
  const Var speed = problem.slope_at(at.time_before, at.before);
  const Var rate = jvp(function, point, joined({scalar(1.0), speed}, Vars(problem.captures.size()))).tangents[0];
  const Var change = jvp(function, point, joined({Var(), tangent}, capture_tangents)).tangents[0];
  const Var delay = -change / checked(rate, abs(rate) > 0, ode::kFlatCrossing);

  const Var arrival = tangent + speed * delay;
  const Pushforward next = jvp(as_function(problem.jump), joined(at.list(), problem.captures),
                               joined({Var(), delay, arrival, delay, arrival}, capture_tangents));
  const Shape& stops = std::get<Shape>(*problem.settings.find("stops"));
  const Var goes_on = gather(Sizes(stops).vector(), event) == 0;
  return next.tangents[0] - where(goes_on, problem.slope_at(at.time, next.values[0]), 0) * delay;
}

}  // namespace spool::detail
