#include <spool/plan.hpp>

#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Vars polar(const Var& r, const Var& angle) { return {r * cos(angle), r * sin(angle)}; }

void polar_kernel(const std::vector<Tensor>& in, std::vector<Tensor>& out) {
  const auto r = in[0].data<double>(), angle = in[1].data<double>();
  const auto x = out[0].edit<double>(), y = out[1].edit<double>();
  for (std::size_t i = 0; i < r.size(); ++i) {
    x[i] = r[i] * std::cos(angle[i]);
    y[i] = r[i] * std::sin(angle[i]);
  }
}

// It reads inputs and outputs, so higher orders must flow through both.
Vars polar_rule(const Vars& in, const Vars& out, const Vars& g) {
  return {g[0] * cos(in[1]) + g[1] * sin(in[1]), g[1] * out[0] - g[0] * out[1]};
}

Vars polar_arguments() { return {numbers({1, 2, 3}), numbers({0.3, -1, 2})}; }

void copy_kernel(const std::vector<Tensor>& in, std::vector<Tensor>& out) { out[0].copy_from(in[0]); }

Vars doubled(const Vars&, const Vars&, const Vars& g) { return {2 * g[0]}; }

}  // namespace

TEST_CASE("a right custom rule changes no derivative") {
  const Function custom = custom_vjp(polar, polar_rule);
  check_agreement(custom, polar, polar_arguments());
  check_agreement([&](const Vars& in) { return custom(in)[1]; },
                  [](const Var& r, const Var& a) { return polar(r, a)[1]; }, polar_arguments());
}

TEST_CASE("a custom rule is the derivative in both modes, under vmap and once saved") {
  const Function f = custom_vjp([](const Var& x) { return round(x); }, doubled);
  const Var x = number(0.3);
  for (const Function& form : {f, Function(through_json(f, {x})), checkpoint(f)}) {
    CHECK(near(form(x), 0));
    CHECK(near(grad(form)(x), 2));
    CHECK(near(jvp(form, {x}, {number(3)}).tangents[0], 6));
    CHECK(near(grad([&](const Var& v) { return sum(vmap(form)(v)); })(numbers({1, 2})), numbers({2, 2})));
  }
}

TEST_CASE("a custom function may read values, capture others and take integers") {
  CHECK(near(grad(custom_vjp([](const Var& x) { return number(2 * x.item()); }, doubled))(number(1)), 2));
  const auto capturing = [](const Var& x, const Var& w) {
    const auto rule = [&](const Vars&, const Vars&, const Vars& g) { return Vars{g[0] * w, Var()}; };
    return custom_vjp([&](const Var& v, const Var&) { return v * w; }, rule)(x, arange(2));
  };
  CHECK(all_near(grad(capturing, {0, 1})({number(3), number(5)}), {number(5), number(3)}));
}

TEST_CASE("a rule that gives the wrong cotangents is refused") {
  const auto total = [](const Var& x) { return sum(x); };
  const Var x = numbers({1, 2});
  CHECK_REFUSES(grad(custom_vjp(total, [](const Vars&, const Vars&, const Vars&) { return Vars(); }))(x), "rule");
  CHECK_REFUSES(
      grad(custom_vjp(total, [](const Vars&, const Vars&, const Vars& g) { return Vars{expand(g[0], {3})}; }))(x),
      "[3]", "[2]");
}

TEST_CASE("a user's operator works under every transform and loads from JSON") {
  const auto body = [](const Vars& in) { return polar(in[0], in[1]); };
  const std::vector<OperatorSpec> specs = {
      {.name = "PolarBody", .inputs = 2, .outputs = 2, .body = body},
      {.name = "PolarBodyAndRule", .inputs = 2, .outputs = 2, .body = body, .vjp = polar_rule},
      {.name = "PolarKernel", .inputs = 2, .outputs = 2, .kernel = polar_kernel, .vjp = polar_rule},
  };
  for (const OperatorSpec& spec : specs) {
    INFO(spec.name);
    const Function f = define_operator(spec);
    check_agreement(f, polar, polar_arguments());
    const Graph graph = through_json(f, polar_arguments());
    CHECK(graph.node_count() == 1);
    CHECK(to_json(graph).find(spec.name) != std::string::npos);
    CHECK_REFUSES(f({number(1)}), spec.name, "2");
  }
}

TEST_CASE("a kernel gets contiguous inputs, may shape its outputs and may throw") {
  const auto first = [](const std::vector<Tensor>& in, std::vector<Tensor>& out) {
    if (in[0].size() == 0) throw std::runtime_error("nothing to pick");
    out[0].edit<double>()[0] = in[0].data<double>()[0];
  };
  const Function f = define_operator(
      {.name = "First", .kernel = first, .outputs_like = [](const Vars& in) { return Vars{sum(in[0])}; }});
  CHECK(near(f(numbers({1, 2, 3})[Range({}, {}, -1)]), 3));
  CHECK(near(vmap(f, {1})(matrix<double>({{1, 2}, {3, 4}})), numbers({1, 2})));
  CHECK_THROWS_WITH(f(zeros({0}, float64)), "nothing to pick");
}

TEST_CASE("define_pointwise needs only a value and a slope") {
  const Function softsign = define_pointwise(
      "UsersSoftsign", [](const Var& x) { return x / (1 + abs(x)); },
      [](const Var& x) { return 1 / square(1 + abs(x)); });
  check_agreement(softsign, [](const Var& x) { return x / (1 + abs(x)); }, {numbers({-2, 0.5, 1})});
  CHECK(SparseJacobian(softsign, zeros({5})).sweeps() == 1);

  const Function steep = define_pointwise(
      "Steep", [](const Var& x) { return sqrt(x); }, [](const Var& x) { return 0.5 / sqrt(x); });
  CHECK(near(grad([&](const Var& x) { return where(x > 0, steep(x), x); })(number(0)), 1));
}

TEST_CASE("every operator that lacks a rule is listed at once") {
  const Function a = define_operator({.name = "OpaqueA", .kernel = copy_kernel});
  const Function b = define_operator({.name = "OpaqueB", .kernel = copy_kernel});
  const auto f = [&](const Var& x) { return a(x) * b(x); };
  const auto looped = [&](const Var& x) { return scan(f, {x}, {}, {.length = 2}).state; };
  const Var x = number(3);
  CHECK_REFUSES(grad(f)(x), "OpaqueA", "OpaqueB");
  CHECK_REFUSES(grad(looped)(x), "OpaqueA", "OpaqueB");
  CHECK_REFUSES(with_gradients(through_json(f, {x}), "output", {"in0"}), "OpaqueA", "OpaqueB");
  const auto partly_looped = [&](const Var& v) { return b(scan(a, {v}, {}, {.length = 2}).state[0]); };
  CHECK_REFUSES(with_gradients(through_json(partly_looped, {x}), "output", {"in0"}), "OpaqueA", "OpaqueB");
  const auto apart = [&](const Var& v) { return checkpoint(a)(scan(b, {v}, {}, {.length = 2}).state[0]); };
  CHECK_REFUSES(grad(apart)(x), "OpaqueA, OpaqueB");
  CHECK_REFUSES(grad(checkpoint(apart))(x), "OpaqueA, OpaqueB");
  CHECK_REFUSES(compile(grad([&](const Var& v) { return cond(v > 0, a, b, {v}); }))(x), "OpaqueA, OpaqueB");
  const auto shielded = [&](const Var& v) { return b(checkpoint(custom_vjp(a, doubled))(v)); };
  CHECK_REFUSES(grad(shielded)(x), "rule: OpaqueB");
  for (const Function& form : std::vector<Function>{f, looped, partly_looped, apart})
    CHECK_REFUSES(jvp(form, {x}, {x}), "OpaqueA, OpaqueB");
  CHECK_REFUSES(jacobian([&](const Var& v) { return a(b(v)); }, {0}, Mode::forward)(x), "OpaqueA, OpaqueB");
  CHECK_REFUSES(jvp(shielded, {x}, {x}), "rule: OpaqueB");
  CHECK(near(grad([&](const Var& v) { return v * stop_gradient(f(v)) * a(x); })(x), 27));
}

TEST_CASE("a bad definition is refused") {
  const auto body = [](const Vars& in) { return in; };
  CHECK_REFUSES(define_operator({.name = "Add", .body = body}), "Add");
  CHECK_REFUSES(define_operator({.name = "", .body = body}), "name");
  CHECK_REFUSES(define_operator({.name = "Neither"}), "body", "kernel");
  CHECK_REFUSES(define_operator({.name = "Both", .body = body, .kernel = copy_kernel}), "body", "kernel");
}
