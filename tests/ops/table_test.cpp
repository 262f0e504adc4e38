// What every row of the operator table is put through.
#include "table.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <spool/io.hpp>

#include "catalogue.hpp"
#include "fenced.hpp"
#include "graph/graph_data.hpp"
#include "lower/cost.hpp"

namespace spool::test {
namespace {

// Two ways to compute the same float64 differ only in the order of their sums.
constexpr double kRounding = 1e-11;

DType widest_type(const Row& row) {
  return *std::find_if(std::begin(kTypes), std::end(kTypes), [&](DType dtype) { return takes(row, dtype); });
}

double held_as(DType dtype, double y) {
  return is_float(dtype) ? y : dtype == boolean ? std::min(y, 1.0) : std::trunc(y);
}

Vars arguments_for(const Row& row, std::int64_t n = kN, unsigned seed = 1) {
  return draw(row, widest_type(row), n, seed).vars;
}

std::vector<Positions> subsets_of(const Positions& positions) {
  std::vector<Positions> subsets;
  for (const std::size_t position : positions) {
    const std::size_t earlier = subsets.size();
    subsets.push_back({position});
    for (std::size_t i = 0; i < earlier; ++i) {
      subsets.push_back(subsets[i]);
      subsets.back().push_back(position);
    }
  }
  return subsets;
}

void for_each_differentiable_row(const std::function<void(const Row&, const Vars&)>& check) {
  for_each_row([&](const Row& row) {
    const Vars arguments = arguments_for(row);
    if (!floats_among(arguments).empty() && !floats_among(row.f(arguments)).empty()) check(row, arguments);
  });
}

Array central_differences(const Function& f, Vars arguments, std::size_t input) {
  constexpr double kStep = 1e-6;
  const Array centre = array_of(arguments[input]);
  return generate(centre.shape, [&](const Shape& index) {
    const auto loss_at = [&](double shift) {
      Array moved = centre;
      moved(index) += shift;
      arguments[input] = moved.var(float64);
      return loss_of(f(arguments)).item();
    };
    return (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
  });
}

void check_against_differences(const Row& row, const Function& f, const Vars& arguments, double tolerance) {
  const Positions floats = floats_among(arguments);
  const Vars gradients = loss_gradients(f, arguments, floats);
  const bool blocks = definition_of(row).derivative.kind == detail::Derivative::none;
  for (std::size_t i = 0; i < floats.size(); ++i) {
    INFO("input ", floats[i]);
    const Array expected =
        blocks ? filled_with(arguments[floats[i]].shape(), 0) : central_differences(f, arguments, floats[i]);
    CHECK(disparity(gradients[i], expected, tolerance) == "");
  }
}

Vars noise_like(const Vars& vars, std::mt19937& random) {
  Vars noise;
  for (const Var& x : vars) noise.push_back(uniform(random, x.shape()).var(x.dtype()));
  return noise;
}

double dot(const Vars& a, const Vars& b) {
  double result = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    CHECK(to_string(a[i].shape()) == to_string(b[i].shape()));
    result += sum(a[i] * b[i]).item();
  }
  return result;
}

// Sizes are numbers; or equal sizes share a name; or every axis has a name of its own, even one that broadcasts.
enum class Naming { fixed, shared, distinct };

std::vector<Port> ports_for(const Row& row, const Vars& arguments, Naming naming = Naming::fixed) {
  std::vector<Port> ports;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    ports.push_back({fmt::format("x{}", i), arguments[i].dtype()});
    std::vector<Size>& shape = ports.back().shape;
    for (const std::int64_t size : arguments[i].shape()) {
      if (naming == Naming::fixed || row.inputs[i].fixed) {
        shape.emplace_back(size);
      } else {
        shape.emplace_back(naming == Naming::shared ? fmt::format("n{}", size)
                                                    : fmt::format("x{}_{}", i, shape.size()));
      }
    }
  }
  return ports;
}

void check_inferred_types(const Graph& graph, const Vars& arguments, const Vars& results, bool all_known) {
  std::map<std::string, std::int64_t> bound;
  const auto check = [&](const std::vector<Port>& ports, const Vars& values) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      Shape inferred;
      for (const Size& size : ports[i].shape) {
        const std::int64_t actual = values[i].size(static_cast<int>(inferred.size()));
        if (all_known) CHECK(size.is_fixed());
        inferred.push_back(size.is_fixed()      ? size.fixed()
                           : size.name() == "?" ? actual
                                                : bound.emplace(size.name(), actual).first->second);
      }
      CHECK(to_string(inferred) == to_string(values[i].shape()));
      CHECK(ports[i].dtype == values[i].dtype());
    }
  };
  check(graph.inputs(), arguments);
  check(graph.outputs(), results);
}

}  // namespace

TEST_SUITE("operator table") {
  TEST_CASE("every registered operator has a row") {
    for (const detail::OpDef* op : detail::catalogue().all()) {
      INFO(op->name);
      CHECK(std::any_of(table().begin(), table().end(), [&](const Row& row) { return row.op == op->name; }));
    }
  }

  TEST_CASE("a row applies its operator") {
    for_each_row([](const Row& row) {
      const Graph graph = trace(row.f, ports_for(row, arguments_for(row)));
      const auto& nodes = detail::data_of(graph).nodes;
      CHECK(std::any_of(nodes.begin(), nodes.end(), [&](const detail::Node& node) { return node.op->name == row.op; }));
    });
  }

  TEST_CASE("values match the reference in every type and at every size") {
    for_each_row([](const Row& row) {
      for (const DType dtype : kTypes) {
        if (!takes(row, dtype)) continue;
        for (const std::int64_t n : kSizes) {
          INFO(std::string(to_string(dtype)), ", n = ", n);
          const Sample sample = draw(row, dtype, n);
          Arrays expected = row.reference(sample.arrays);
          const Vars results = row.f(sample.vars);
          CHECK(results.size() == expected.size());
          for (std::size_t i = 0; i < results.size(); ++i) {
            CHECK(results[i].dtype() == expected.at(i).dtype.value_or(dtype));
            for (double& y : expected[i].values) y = held_as(results[i].dtype(), y);
            CHECK(disparity(results[i], expected[i]) == "");
          }
        }
      }
    });
  }

  TEST_CASE("large inputs give the same results on two threads as on one") {
    for_each_row([](const Row& row) {
      const Function f = with_loss_gradients(row);
      const Vars arguments = arguments_for(row, 4099);
      const Vars expected = f(arguments);
      const Threads threads(2);
      CHECK(disparity(f(arguments), expected, 1e-8) == "");
      CHECK(disparity(compile(f)(arguments), expected, 1e-8) == "");
    });
  }

  TEST_CASE("graphs and their gradients infer the shapes that they give") {
    for_each_row([](const Row& row) {
      const Function f = with_loss_gradients(row);
      const bool decided =
          std::none_of(row.inputs.begin(), row.inputs.end(), [](const Input& input) { return input.fixed; });
      for (const Naming naming : {Naming::fixed, Naming::shared, Naming::distinct}) {
        const Graph graph = trace(f, ports_for(row, arguments_for(row), naming));
        for (const std::int64_t n : kSizes) {
          if (naming == Naming::fixed && n != kN) continue;
          INFO("naming ", naming, ", n = ", n);
          const Vars arguments = arguments_for(row, n);
          const Vars expected = f(arguments);
          CHECK(disparity(graph(arguments), expected, kRounding) == "");
          check_inferred_types(graph, arguments, expected, naming == Naming::fixed && decided);
        }
      }
    });
  }

  TEST_CASE("gradients match finite differences") {
    for_each_differentiable_row([](const Row& row, const Vars& arguments) {
      check_against_differences(row, row.f, arguments, 1e-6);
      for (const std::int64_t n : {0, 1}) check_against_differences(row, row.f, arguments_for(row, n), 1e-6);
    });
  }

  TEST_CASE("second derivatives match finite differences of the gradients") {
    for_each_differentiable_row([](const Row& row, const Vars& arguments) {
      check_against_differences(row, gradient_function(row.f), arguments, 1e-5);
    });
  }

  TEST_CASE("float32 gradients match float64 ones") {
    for_each_differentiable_row([](const Row& row, const Vars&) {
      const Vars narrow = gradient_function(row.f)(draw(row, float32, 37).vars);
      const Vars wide = gradient_function(row.f)(draw(row, float64, 37).vars);
      for (std::size_t i = 0; i < wide.size(); ++i) CHECK(disparity(narrow[i], array_of(wide[i]), 1e-3) == "");
    });
  }

  TEST_CASE("a gradient does not depend on which other inputs are tracked") {
    for_each_differentiable_row([](const Row& row, const Vars& arguments) {
      const Positions floats = floats_among(arguments);
      const Vars by_input = replaced(arguments, floats, loss_gradients(row.f, arguments, floats));
      for (const Positions& tracked : subsets_of(floats)) {
        CHECK(disparity(loss_gradients(row.f, arguments, tracked), pick(by_input, tracked), kRounding) == "");
      }
    });
  }

  TEST_CASE("an input that is given twice gets both gradients") {
    for_each_differentiable_row([](const Row& row, const Vars& arguments) {
      for (const Positions& pair : subsets_of(floats_among(arguments))) {
        if (pair.size() != 2 || arguments[pair[0]].shape() != arguments[pair[1]].shape()) continue;
        const Var& x = arguments[pair[0]];
        const Vars apart = loss_gradients(row.f, replaced(arguments, pair, {x, x.value().clone()}), pair);
        const Function twice = [&](X same) { return row.f(replaced(arguments, pair, {same, same})); };
        CHECK(disparity(loss_gradients(twice, {x}, {0}), {apart[0] + apart[1]}, kRounding) == "");
      }
    });
  }

  TEST_CASE("forward mode is the transpose of reverse mode") {
    for_each_differentiable_row([](const Row& row, const Vars& arguments) {
      std::mt19937 random(2);
      for (const Positions& moving : subsets_of(floats_among(arguments))) {
        const Function f = [&](const Vars& values) {
          const Vars results = with_loss_gradients(row)(replaced(arguments, moving, values));
          return pick(results, floats_among(results));
        };
        const Vars primals = pick(arguments, moving);
        const Pullback reverse = vjp(f, primals);
        const Vars u = noise_like(primals, random), v = noise_like(reverse.values, random);
        const Pushforward forward = jvp(f, primals, u);
        CHECK(disparity(forward.values, reverse.values, kRounding) == "");
        CHECK(dot(forward.tangents, v) == doctest::Approx(dot(u, reverse.pull(v))).epsilon(1e-10));
      }
    });
  }

  TEST_CASE("vmap matches a loop, whichever inputs are mapped") {
    for_each_row([](const Row& row) {
      const Function f = with_loss_gradients(row);
      const std::vector<Vars> examples = {arguments_for(row), arguments_for(row, kN, 2), arguments_for(row, kN, 3)};
      const auto stacked = [](const std::vector<Vars>& lists) {
        Vars batches;
        for (std::size_t i = 0; i < lists[0].size(); ++i)
          batches.push_back(stack({lists[0][i], lists[1][i], lists[2][i]}));
        return batches;
      };
      Positions mappable;
      for (std::size_t i = 0; i < row.inputs.size(); ++i) {
        if (!row.inputs[i].fixed) mappable.push_back(i);
      }
      for (const Positions& mapped : subsets_of(mappable)) {
        INFO("mapping ", to_string(Shape(mapped.begin(), mapped.end())));
        std::vector<std::optional<int>> axes(row.inputs.size());
        for (const std::size_t i : mapped) axes[i] = 0;
        std::vector<Vars> looped;
        for (const Vars& example : examples) looped.push_back(f(replaced(examples[0], mapped, pick(example, mapped))));
        const Vars batch = replaced(examples[0], mapped, pick(stacked(examples), mapped));
        CHECK(disparity(vmap(f, axes)(batch), stacked(looped), kRounding) == "");
      }
    });
  }

  TEST_CASE("vmap takes no examples, and examples with no elements") {
    for_each_row([](const Row& row) {
      const Function f = with_loss_gradients(row);
      Positions mappable;
      for (std::size_t i = 0; i < row.inputs.size(); ++i) {
        if (!row.inputs[i].fixed) mappable.push_back(i);
      }
      for (const auto& sizes : {Shape{0, kN}, Shape{2, 0}}) {
        const auto repeated = [&](const Vars& values) {
          Vars batches;
          for (const Var& value : values)
            batches.push_back(expand(value, detail::concatenated({sizes[0]}, value.shape())));
          return batches;
        };
        const Vars example = arguments_for(row, sizes[1]), expected = repeated(f(example));
        for (const Positions& mapped : subsets_of(mappable)) {
          if (mapped.size() > 1 && mapped.size() < mappable.size()) continue;
          INFO(sizes[0], " examples, mapping ", to_string(Shape(mapped.begin(), mapped.end())));
          std::vector<std::optional<int>> axes(row.inputs.size());
          for (const std::size_t i : mapped) axes[i] = 0;
          const Vars batch = replaced(example, mapped, repeated(pick(example, mapped)));
          CHECK(disparity(vmap(f, axes)(batch), expected, kRounding) == "");
          const Vars gradients = gradient_function(vmap(row.f, axes))(batch), floats = pick(batch, floats_among(batch));
          for (std::size_t i = 0; i < gradients.size(); ++i) CHECK(gradients[i].shape() == floats[i].shape());
        }
      }
    });
  }

  TEST_CASE("strides do not change a result") {
    for_each_row([](const Row& row) {
      const Function f = with_loss_gradients(row);
      const Vars arguments = arguments_for(row);
      for (int layout = 0; layout < 3; ++layout) {
        INFO("layout ", layout);
        Vars strided;
        for (const Var& x : arguments) strided.push_back(strided_copies(x)[layout]);
        CHECK(disparity(f(strided), f(arguments), kRounding) == "");
      }
    });
  }

  TEST_CASE("a graph and its gradient graph survive JSON") {
    for_each_row([](const Row& row) {
      const Vars arguments = arguments_for(row);
      const auto check_round_trip = [&](const Graph& graph) {
        const std::string json = to_json(graph);
        Graph loaded = from_json(json);
        CHECK(to_json(loaded) == json);
        CHECK(disparity(loaded(arguments), graph(arguments), 0) == "");
        return loaded;
      };
      std::vector<std::string> wrt;
      for (const std::size_t i : floats_among(arguments)) wrt.push_back(fmt::format("x{}", i));
      for (const Naming naming : {Naming::fixed, Naming::shared}) {
        const std::vector<Port> ports = ports_for(row, arguments, naming);
        check_round_trip(trace(row.f, ports));
        if (wrt.empty()) continue;
        const Graph loss = check_round_trip(trace([&](const Vars& inputs) { return loss_of(row.f(inputs)); }, ports));
        const Vars results = check_round_trip(with_gradients(loss, "output", wrt))(arguments);
        CHECK(disparity(Vars(results.begin() + 1, results.end()), gradient_function(row.f)(arguments), kRounding) ==
              "");
      }
    });
  }

  TEST_CASE("a compiled plan matches the tape") {
    bool as_scalar_code = false;
    SUBCASE("as it is planned") {}
    SUBCASE("with every emit in the interpreter") { as_scalar_code = true; }
    const detail::Scoped forced(detail::force_scalar_code, as_scalar_code);
    for_each_row([](const Row& row) {
      for (const DType dtype : kTypes) {
        if (!takes(row, dtype)) continue;
        for (const Function& f : {row.f, with_loss_gradients(row)}) {
          const Function compiled = compile(f);
          for (const std::int64_t n : kSizes) {
            INFO(std::string(to_string(dtype)), ", n = ", n);
            const Vars arguments = draw(row, dtype, n).vars;
            CHECK(disparity(compiled(arguments), f(arguments), 10 * tolerance_of(dtype)) == "");
          }
        }
      }
    });
  }

  TEST_CASE("kernels stay inside a caller's buffers, and leave the inputs alone") {
    for_each_row([](const Row& row) {
      const Function f = with_loss_gradients(row);
      for (const DType dtype : {float64, float32, int32}) {
        if (!takes(row, dtype)) continue;
        const Vars arguments = draw(row, dtype, 37).vars, expected = f(arguments);
        std::vector<Tensor> inputs;
        for (const Var& x : arguments) inputs.push_back(x.value());
        const Plan plan = compile_for(trace(f, ports_for(row, arguments)), inputs);
        Workspace workspace(plan);
        std::vector<Tensor> outputs = plan.make_outputs();
        for (const Fence fence : {Fence::before, Fence::after}) {
          for (Tensor& input : inputs) input = fenced(input, fence);
          for (Tensor& output : outputs) output = fenced(ones(output.shape(), output.dtype()), fence, true);
          CHECK(disparity(f(Vars(inputs.begin(), inputs.end())), expected, 0) == "");
          CHECK(plan.run(workspace, inputs, outputs).message() == "ok");
          CHECK(disparity(Vars(outputs.begin(), outputs.end()), expected, 10 * tolerance_of(dtype)) == "");
        }
      }
    });
  }

  TEST_CASE("a wrong type is refused by name") {
    for_each_row([](const Row& row) {
      if (row.floats_only) return;
      Positions data;
      for (std::size_t i = 0; i < row.inputs.size(); ++i) {
        if (!row.inputs[i].dtype) data.push_back(i);
      }
      const auto check_refused = [&](const Vars& arguments) {
        CHECK(error_of([&] { row.f(arguments); }) == doctest::Contains(row.op.c_str()));
      };
      for (const DType dtype : kTypes) {
        if (!data.empty() && !takes(row, dtype)) check_refused(draw(row, dtype).vars);
      }
      // One input at a time, unless it is the only one that sets the type.
      const Vars arguments = arguments_for(row);
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        INFO("input ", i);
        if (data != Positions{i}) check_refused(replaced(arguments, {i}, {cast(arguments[i], float32)}));
      }
    });
  }

  TEST_CASE("a wrong number of inputs is refused by name") {
    for_each_row([](const Row& row) {
      const detail::Arity arity = definition_of(row).inputs;
      for (const std::size_t count : {arity.min - 1, arity.max + 1}) {
        if (count == detail::Arity::kAny || (count >= arity.min && count <= arity.max)) continue;
        auto file = nlohmann::json::parse(to_json(trace(row.f, ports_for(row, arguments_for(row)))));
        for (auto& node : file["nodes"]) {
          if (node["op"] == row.op) node["inputs"] = std::vector<std::string>(count, "x0");
        }
        const doctest::String message = error_of([&] { from_json(file.dump()); });
        CHECK(message == doctest::Contains(row.op.c_str()));
        CHECK(message == doctest::Contains(fmt::format("but got {}", count).c_str()));
      }
    });
  }

  TEST_CASE("a bad shape is refused by name, eagerly and while tracing") {
    for_each_row([](const Row& row) {
      if (row.bad_shapes.empty()) return;
      Row bad = row;
      for (std::size_t i = 0; i < row.bad_shapes.size(); ++i)
        bad.inputs[i] = {.shape = row.bad_shapes[i], .dtype = row.inputs[i].dtype};
      const Vars arguments = arguments_for(bad);
      CHECK(error_of([&] { row.f(arguments); }) == doctest::Contains(row.op.c_str()));
      CHECK(error_of([&] { trace(row.f, ports_for(bad, arguments))(arguments); }) == doctest::Contains(row.op.c_str()));
    });
  }
}

}  // namespace spool::test
