#include <sstream>

#include "engine/expect.hpp"
#include "tensor/elements.hpp"

using namespace spool;
using namespace spool::testing;

TEST_CASE("tensors hold five types at any rank and size") {
  for (const DType dtype : {float32, float64, int32, int64, boolean}) {
    CHECK(ones({}, dtype).item() == 1);
    CHECK(ones({2, 0, 3}, dtype).to_vector().empty());
    CHECK(ones({1, 2, 1, 1, 1, 1, 1, 2}, dtype).to_vector() == Numbers(4, 1));
  }
  CHECK(scalar(INT64_MAX).item<std::int64_t>() == INT64_MAX);
  CHECK(tensor<double>({-1e300, NAN, 2.9}).cast(int32).to_vector() == Numbers{INT32_MIN, 0, 2});
}

TEST_CASE("element types keep the numbers that checkpoints hash") {
  const std::string_view names[] = {"float32", "float64", "int32", "int64", "bool"};
  for (int i = 0; i < std::ssize(names); ++i) CHECK(to_string(static_cast<DType>(i)) == names[i]);
}

TEST_CASE("code for floats rejects the other types") {
  const auto width = []<class T>(T) { return sizeof(T); };
  for (const DType dtype : detail::kComputeTypes) {
    CHECK(detail::visit(dtype, []<class T>(T) { return dtype_of<T>; }) == dtype);
    if (is_float(dtype)) {
      CHECK(detail::visit_float(dtype, width) == size_of(dtype));
    } else {
      CHECK_THROWS_AS(detail::visit_float(dtype, width), Error);
      CHECK_THROWS_AS(detail::epsilon_of(dtype), Error);
    }
  }
}

TEST_CASE("views share elements and clones do not") {
  Tensor base = matrix<float>({{1, 2, 3}, {4, 5, 6}});
  const Tensor flipped = base.transposed({1, 0}), flat = base.reshaped({6}), copy = base.clone();
  const Tensor repeated = base.sliced(0, 1, 2).broadcast_to({2, 3});
  base.edit<float>()[3] = 40;
  base.sliced(-1, 2, 3).copy_from(matrix<float>({{30}, {60}}));
  CHECK(flat.to_vector() == Numbers{1, 2, 30, 40, 5, 60});
  CHECK(flipped.reshaped({6}).to_vector() == Numbers{1, 40, 2, 5, 30, 60});
  CHECK(repeated.to_vector() == Numbers{40, 5, 60, 40, 5, 60});
  CHECK(copy.to_vector() == Numbers{1, 2, 3, 4, 5, 6});
  CHECK(flipped.at({-1, 0}) == 30);

  base = {};
  CHECK(flipped.at({0, 1}) == 40);
}

TEST_CASE("a copy between overlapping views reads before it writes") {
  const Tensor line = tensor<double>({1, 2, 3, 4});
  line.sliced(0, 1, 4).copy_from(line.sliced(0, 0, 3));
  CHECK(line.to_vector() == Numbers{1, 1, 2, 3});
}

TEST_CASE("misusing a tensor names the cause") {
  Tensor t = zeros({2, 3});
  CHECK_REFUSES(t.data<double>(), "float32", "float64");
  CHECK_REFUSES(t.transposed({1, 0}).data<float>(), "contiguous()");
  CHECK_REFUSES(t.at({2, 0}), "[2, 0]", "[2, 3]");
  CHECK_REFUSES(t.item(), "one element");
  CHECK_REFUSES(t.reshaped({4}), "[2, 3]", "[4]");
  CHECK_REFUSES(t.transposed({0, 0}), "not an order");
  CHECK_REFUSES(t.sliced(1, 2, 4), "outside axis 1");
  CHECK_REFUSES(t.broadcast_to({4, 2, 3}).copy_from(zeros({4, 2, 3})), "broadcast");
  CHECK_REFUSES(t.copy_from(zeros({3, 2})), "float32[3, 2]");
  CHECK_REFUSES(zeros({-1}), "negative");
  CHECK_REFUSES(zeros({1 << 30, 1 << 30}), "too many");
  CHECK_REFUSES(tensor<float>({1, 2, 3}, {2, 2}), "needs 4 values");
  CHECK_REFUSES(matrix<float>({{1, 2}, {3}}), "rows differ");
  CHECK_REFUSES(Tensor().shape(), "holds nothing");
  CHECK_REFUSES(Var() + 1, "holds nothing");
}

TEST_CASE("values print alike through fmt and streams") {
  const Var x = matrix<float>({{1, -2.5}, {30, 4}});
  std::ostringstream stream;
  stream << x;
  CHECK(stream.str() == "[[   1, -2.5],\n [  30,    4]]");
  CHECK(fmt::format("{}", x) == stream.str());
  CHECK(fmt::format("{} {} {}", tensor<bool>({true, false}), x.dtype(), scalar(0.5)) == "[true, false] float32 0.5");
  CHECK(to_string(arange(2000)) == "[0, 1, 2, ..., 1997, 1998, 1999]");
  CHECK(to_string(zeros({0, 3})) == "float32[0, 3]");
  CHECK(to_string(Var()) == "undefined");
}

TEST_CASE("a C++ number adopts the tensor's type, and tensors never convert") {
  const Var single = tensor<float>({1, 2}), whole = tensor<std::int32_t>({7, -7});
  CHECK(near(0.5 * single + 1, tensor<float>({1.5, 2})));
  CHECK(near(whole / 2.0, tensor<std::int32_t>({3, -3})));
  CHECK(near(where(single > 1, single, -1), tensor<float>({-1, 2})));
  CHECK((scalar<std::int64_t>(1) + (INT64_MAX - 1)).item<std::int64_t>() == INT64_MAX);
  CHECK_REFUSES(whole * 0.5, "Mul", "int32", "0.5");
  CHECK_REFUSES(whole + (std::int64_t{1} << 40), "Add", "int32");
  CHECK_REFUSES(arange(2) + 0x1p63, "Add", "int64");
  CHECK_REFUSES(single + whole, "Add", "float32", "int32");
  CHECK_REFUSES(single + zeros({3}), "Add", "[2]", "[3]");
}

TEST_CASE("a length that overflows is refused") {
  CHECK_REFUSES(arange(0, INT64_MIN, -1), "Range", "too long");
  const Var wide = zeros({0, std::int64_t{1} << 62});
  CHECK_REFUSES(concat({wide, wide}, 1), "Concat", "too long");
}

TEST_CASE("indexing follows NumPy") {
  const Var x = reshape(arange(12), {3, 4});
  CHECK(x[-1].to_vector() == Numbers{8, 9, 10, 11});
  CHECK(x[{all, 1}].to_vector() == Numbers{1, 5, 9});
  CHECK(x[{Range({}, {}, -2), Range(1, -1)}].to_vector() == Numbers{9, 10, 1, 2});
  CHECK(x[{ellipsis, new_axis, 0}].shape() == Shape{3, 1});
  CHECK(x[{0, tensor<std::int64_t>({3, 0})}].to_vector() == Numbers{3, 0});
  CHECK_REFUSES(x[3], "3");
}

TEST_CASE("a parameter is a copy that only assign() changes") {
  Tensor initial = tensor<double>({1, 2});
  const Var w = parameter(initial, "w");
  initial.edit<double>()[0] = 9;
  Var alias = w;
  alias.assign(w * 2);
  alias += 1;
  CHECK(w.to_vector() == Numbers{2, 4});
  CHECK_FALSE(alias.is_parameter());
  CHECK_REFUSES(alias.assign(w), "parameter");
  CHECK_REFUSES(w.assign(zeros({3}, float64)), "\"w\"", "[3]", "[2]");
}
