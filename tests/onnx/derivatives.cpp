// The derivatives that a user chose survive export and import. tests/ops checks those of each operator.
#include "models.hpp"

namespace spool::testing::proto {
namespace {

Graph on_vector(const Function& f) { return trace(f, {{"input", float32, {"n"}}}); }

Numbers slopes_at_ties(const Function& f) {
  return grad([&](const Var& x) { return sum(f(x)); })(tensor<float>({1, 1, 0})).to_vector();
}

Numbers slopes_after_trip(const Function& f) { return slopes_at_ties(from_onnx(to_onnx(on_vector(f)))); }

Var reversed_gradient(const Var& x) {
  return custom_vjp([](const Var& a) { return a; },
                    [](const Vars&, const Vars&, const Vars& g) { return Vars{-g[0]}; })(x);
}

// Both texts have the same length, so the model stays well formed.
Bytes edited(Bytes bytes, const Bytes& from, const Bytes& to) {
  REQUIRE(contains(bytes, from));
  for (std::size_t at = 0; (at = bytes.find(from, at)) != Bytes::npos; at += to.size())
    bytes.replace(at, from.size(), to);
  return bytes;
}

TEST_CASE("stopped gradients, tie rules and custom rules come back") {
  CHECK(slopes_after_trip([](const Var& x) { return x + stop_gradient(round(x) - x); }) == Numbers{1, 1, 1});
  CHECK(slopes_after_trip([](const Var& x) { return x * stop_gradient(x); }) == Numbers{1, 1, 0});
  CHECK(slopes_after_trip([](const Var& x) { return max({x, ones({})}, Ties::all); }) == Numbers{1, 1, 0});
  CHECK(slopes_after_trip([](const Var& x) { return max({ones({}), x}, Ties::first); }) == Numbers{0, 0, 0});
  CHECK(slopes_after_trip([](const Var& x) { return reduce_max(x, 0, false, Ties::first); }) == Numbers{1, 0, 0});
  CHECK(slopes_after_trip([](const Var& x) { return reduce_max(x, 0, false, Ties::all); }) == Numbers{1, 1, 0});
  CHECK(slopes_after_trip(reversed_gradient) == Numbers{-1, -1, -1});
}

TEST_CASE("a custom rule keeps what only it reads, and has its own second derivative") {
  const Var w = parameter(scalar(3.0F), "w");
  const auto rule = [&](const Vars& x, const Vars&, const Vars& g) { return Vars{g[0] * square(x[0]) * exp(w - 3)}; };
  const Function constant = custom_vjp([](const Var&) { return ones({3}); }, rule);
  const Graph back = from_onnx(to_onnx(on_vector([&](const Var& x) { return constant(2 * x); })));
  CHECK(slopes_at_ties(back) == Numbers{8, 8, 0});
  CHECK(slopes_at_ties(grad([&](const Var& x) { return sum(back(x)); })) == Numbers{16, 16, 0});
  back.parameter("w").assign(scalar(-INFINITY));
  CHECK(slopes_at_ties(back) == Numbers{0, 0, 0});
}

TEST_CASE("chosen derivatives come back from inside scans, branches and checkpoints") {
  const auto step = [](const Vars& x) -> Vars {
    const Var term = cond(
        x[1] > 0, [&] { return reversed_gradient(x[1]); }, [&] { return 2 * x[1] + stop_gradient(x[1]); })[0];
    return {x[0] + term};
  };
  const Function total = [&](const Var& x) { return scan(step, {zeros({})}, {x}).state[0]; };
  CHECK(slopes_after_trip(total) == Numbers{-1, -1, 2});
  CHECK(slopes_after_trip(checkpoint(total)) == Numbers{-1, -1, 2});
}

TEST_CASE("a user's operator comes back with its rule, and the model does not name it") {
  const Function steep = define_pointwise(
      "OnlyKnownHere", [](const Var& x) { return x; }, [](const Var& x) { return x + 5; });
  const Function inside = [&](const Var& x) { return scan(steep, {}, {x}).stacked[0]; };
  for (const Function& f : {steep, inside}) {
    CHECK(slopes_after_trip(f) == Numbers{6, 6, 5});
    CHECK(!contains(to_onnx(on_vector(f)), "OnlyKnownHere"));
  }
}

TEST_CASE("an exported parameter is trained even as an exponent") {
  const Var p = parameter(scalar(2.0F), "p");
  const Graph back = from_onnx(to_onnx(on_vector([&](const Var& x) { return sum(pow(x, p)); })));
  CHECK(near(with_gradients(back)(Vars{tensor<float>({2})})[1], 4 * std::log(2), 1e-6));
}

TEST_CASE("the record never overrides an edit to the model") {
  const Bytes ties = to_onnx(on_vector([](const Var& x) { return max({sin(x), sin(ones({}))}, Ties::first); }));
  const Numbers slopes = slopes_at_ties(from_onnx(ties));
  CHECK(slopes_at_ties(from_onnx(edited(ties, "\x05input", "\x05other"))) == slopes);
  CHECK(near(from_onnx(edited(ties, field(4, "Sin"), field(4, "Abs")))(tensor<float>({2})), tensor<float>({2})));

  const Bytes changed = edited(ties, field(4, "Max"), field(4, "Min"));
  CHECK_REFUSES(from_onnx(changed), "node \"output\"", "has since been changed", "\"spool.export\"");
  CHECK(from_onnx(edited(changed, "spool.export", "other.export"))(tensor<float>({0})).item() == 0);

  // Nothing was chosen here, so the edited nodes have the derivative of what they compute.
  Strings notices;
  const Bytes plain =
      edited(to_onnx(on_vector([](const Var& x) { return log2(x); })), field(4, "Log"), field(4, "Abs"));
  const Graph back = from_onnx(plain, {[&](const std::string& told) { notices.push_back(told); }});
  CHECK(near(back(tensor<float>({-1})), tensor<float>({std::numbers::log2e_v<float>}), 1e-6));
  CHECK(notices.size() == 1);
}

TEST_CASE("a damaged record is an error") {
  const Bytes whole = to_onnx(on_vector(reversed_gradient));
  CHECK_REFUSES(from_onnx(edited(whole, R"("graph": 0)", R"("graph": 9)")), "cannot restore", "index");
  CHECK_REFUSES(from_onnx(edited(whole, R"({"version": 1)", R"({"version": 2)")), "newer spool");
  CHECK_REFUSES(from_onnx(edited(whole, "StopGradient", "StopGradiend")), "unknown operator");
}

}  // namespace
}  // namespace spool::testing::proto
