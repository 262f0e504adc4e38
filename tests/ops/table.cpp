#include "table.hpp"

#include <doctest/doctest.h>

#include <cmath>

#include "catalogue.hpp"

namespace spool::test {
namespace {

const detail::OpDef& definition_of(const std::string& name) {
  const detail::OpDef* definition = detail::catalogue().find(name);
  if (!definition) throw Error("the table has a row for the unknown operator " + name);
  return *definition;
}

Array draw(const Input& input, DType data_type, std::int64_t n, std::mt19937& random) {
  if (input.fixed) return {input.shape, *input.fixed, input.dtype};
  Shape shape = input.shape;
  std::replace(shape.begin(), shape.end(), kN, n);
  const DType dtype = input.dtype.value_or(data_type);
  Array array = uniform(random, shape, input.low, input.high).as(dtype);
  for (double& x : array.values) {
    if (dtype == boolean) x = x > 0 ? 1 : 0;
    if (dtype == int32 || dtype == int64 || is_narrow(dtype)) x = input.dtype ? std::floor(x) : std::trunc(4 * x);
  }
  if (input.diagonal == 0) return array;
  for_each_index(shape, [&](const Shape& i) {
    if (i.back() == i[i.size() - 2]) array(i) = static_cast<float>(array(i) + input.diagonal);
  });
  return array;
}

}  // namespace

Function applied(const std::string& op, const Attrs& attrs, std::size_t outputs) {
  return [&definition = definition_of(op), attrs, outputs](const Vars& inputs) {
    return definition.apply_all(inputs, attrs, outputs);
  };
}

Sample draw(const Row& row, DType dtype, std::int64_t n, unsigned seed) {
  std::mt19937 random(seed);
  Sample sample;
  for (const Input& input : row.inputs) {
    Array array = draw(input, dtype, n, random);
    sample.vars.push_back(array.var(dtype));
    sample.arrays.push_back({array.shape, array.values});
  }
  return sample;
}

const Rows& table() {
  static const Rows rows = [] {
    Rows joined;
    for (const auto family :
         {pointwise_rows, reduction_rows, movement_rows, linalg_rows, nn_rows, control_rows, narrow_rows}) {
      for (Row& row : family()) joined.push_back(std::move(row));
    }
    return joined;
  }();
  return rows;
}

const detail::OpDef& definition_of(const Row& row) { return definition_of(row.op); }

void for_each_row(const std::function<void(const Row&)>& check) {
  std::map<std::string, int> seen;
  for (const Row& row : table()) {
    const int number = ++seen[row.op];
    INFO("row ", number, " of ", row.op);
    CHECK_NOTHROW(check(row));
  }
}

bool takes(const Row& row, DType dtype) {
  return definition_of(row).types.has(dtype) && (is_float(dtype) || !row.floats_only);
}

Positions floats_among(const Vars& vars) {
  Positions floats;
  for (std::size_t i = 0; i < vars.size(); ++i) {
    if (is_float(vars[i].dtype())) floats.push_back(i);
  }
  return floats;
}

Vars pick(const Vars& vars, const Positions& positions) {
  Vars picked;
  for (const std::size_t i : positions) picked.push_back(vars[i]);
  return picked;
}

Vars replaced(Vars vars, const Positions& positions, const Vars& values) {
  for (std::size_t i = 0; i < positions.size(); ++i) vars[positions[i]] = values[i];
  return vars;
}

// The sine makes the cotangent differ from element to element, and depend on the inputs in turn.
Var loss_of(const Vars& results) {
  Var loss = scalar(0.0);
  for (const Var& y : pick(results, floats_among(results))) loss += cast(sum(sin(y)), float64);
  return loss;
}

Vars loss_gradients(const Function& f, const Vars& arguments, const Positions& tracked) {
  Tape tape;
  Vars watched;
  for (const std::size_t i : tracked) watched.push_back(tape.watch(arguments[i]));
  return tape.gradient(loss_of(f(replaced(arguments, tracked, watched))), watched);
}

Function gradient_function(const Function& f) {
  return [f](const Vars& arguments) { return loss_gradients(f, arguments, floats_among(arguments)); };
}

Function with_loss_gradients(const Row& row) {
  return [&row](const Vars& arguments) {
    Vars results = row.f(arguments);
    for (const Var& gradient : gradient_function(row.f)(arguments)) results.push_back(gradient);
    return results;
  };
}

Vars strided_copies(const Var& x) {
  const Var junk = full(x.shape(), kNaN, x.dtype()).to(x.device());
  const Var gapped = stack({junk, x}, -1)[{ellipsis, 1}];
  if (x.rank() == 0) return {x, gapped, x};
  const auto mirrored = [](const Var& y) { return y[{ellipsis, Range({}, {}, -1)}]; };
  return {transpose(transpose(x).value()), gapped, mirrored(mirrored(x).value())};
}

}  // namespace spool::test
