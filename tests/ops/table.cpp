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
    if (dtype == int32 || dtype == int64) x = input.dtype ? std::floor(x) : std::trunc(4 * x);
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
    for (const auto family : {pointwise_rows, reduction_rows, movement_rows, linalg_rows, nn_rows, control_rows}) {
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

}  // namespace spool::test
