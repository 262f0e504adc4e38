// Tensors, the last error, and the library's settings.
#include <thread>

#include "calls.hpp"

using namespace spool;
using namespace spool::testing;

TEST_CASE("the versions and the threads") {
  CHECK(std::string(spool_version()) == SPOOL_RELEASE);
  CHECK(spool_interface_version() == SPOOL_INTERFACE_VERSION);
  CHECK(spool_available_cores() == available_cores());
  CHECK(spool_threads() == 1);
  CHECK(succeeds(spool_set_threads(2)));
  CHECK(is_refused(spool_set_threads(0), "the count is 0"));
  CHECK(spool_threads() == 2);
  CHECK(threads() == 2);
  CHECK(succeeds(spool_set_threads(1)));
}

TEST_CASE("the last error belongs to its thread, and outlasts a success") {
  spool_dtype dtype = 0;
  CHECK(spool_tensor_dtype(nullptr, &dtype) == SPOOL_INVALID_ARGUMENT);
  std::string before, after;
  std::thread([&] {
    before = spool_last_error();
    spool_options_create(nullptr);
    after = spool_last_error();
  }).join();
  CHECK(before.empty());
  CHECK(after == "spool_options_create: out is null");
  CHECK(succeeds(spool_tensor_dtype(c_zeros({}), &dtype)));
  CHECK(std::string(spool_last_error()) == "spool_tensor_dtype: tensor is null");
}

TEST_CASE("a long message is cut between characters") {
  const CGraph graph = c_graph(kExample);
  for (std::string name : {"", "a", "ab"}) {
    while (name.size() < 5000) name += "€";
    CTensor value;
    CHECK(is_refused(spool_graph_get_parameter(graph, name.c_str(), value.out()), "no parameter"));
    CHECK(std::string_view(spool_last_error()).ends_with("€..."));
  }
}

TEST_CASE("a tensor of each type is a copy") {
  const std::int64_t shape[] = {2, 3};
  for (const auto& type :
       {std::pair{SPOOL_FLOAT32, 4}, {SPOOL_FLOAT64, 8}, {SPOOL_INT32, 4}, {SPOOL_INT64, 8}, {SPOOL_BOOL, 1}}) {
    const int bytes = 6 * type.second;
    std::string source(1 + bytes, '\1');
    CTensor tensor;
    REQUIRE(succeeds(spool_tensor_create(type.first, shape, 2, source.data() + 1, bytes, tensor.out())));
    source.assign(source.size(), '\0');

    spool_dtype dtype = 0;
    const std::int64_t* sizes = nullptr;
    std::int32_t rank = 0;
    void* data = nullptr;
    std::int64_t count = 0;
    REQUIRE(succeeds(spool_tensor_dtype(tensor, &dtype)));
    REQUIRE(succeeds(spool_tensor_shape(tensor, &sizes, &rank)));
    REQUIRE(succeeds(spool_tensor_data(tensor, type.first, &data, &count)));
    CHECK(dtype == type.first);
    CHECK(Int64s(sizes, sizes + rank) == Int64s{2, 3});
    CHECK(count == 6);
    CHECK(std::string(static_cast<char*>(data), bytes) == std::string(bytes, '\1'));
  }
}

TEST_CASE("zeros, scalars and empty tensors") {
  CHECK(floats_in(c_zeros({3})) == std::vector<float>{0, 0, 0});
  CHECK(floats_in(c_floats({7}, {})) == std::vector<float>{7});
  CHECK(floats_in(c_floats({}, {2, 0})).empty());
  const std::int64_t none = 0;
  CTensor empty;
  REQUIRE(succeeds(spool_tensor_wrap(SPOOL_FLOAT32, &none, 1, nullptr, 0, empty.out())));
  CHECK(floats_in(empty).empty());
}

TEST_CASE("a wrapped tensor is the caller's memory") {
  float values[] = {1, 2};
  const std::int64_t size = 2;
  CTensor tensor;
  REQUIRE(succeeds(spool_tensor_wrap(SPOOL_FLOAT32, &size, 1, values, sizeof values, tensor.out())));
  values[1] = 5;
  CHECK(floats_in(tensor) == std::vector<float>{1, 5});
}

TEST_CASE("bad tensors are refused") {
  float values[4] = {1, 2, 3, 4};
  const std::int64_t three = 3, negative = -3, huge[] = {1LL << 40, 1LL << 40};
  CTensor made;
  const auto check = [&](auto make) {
    CHECK(is_invalid(make(0, &three, 1, values, 12, made.out()), "0 is not a spool_dtype"));
    CHECK(is_invalid(make(10, &three, 1, values, 12, made.out()), "10 is not a spool_dtype"));
    CHECK(is_invalid(make(SPOOL_FLOAT32, &three, -1, values, 12, made.out()), "the length of shape is -1"));
    CHECK(is_invalid(make(SPOOL_FLOAT32, &negative, 1, values, 12, made.out()), "negative size"));
    CHECK(is_invalid(make(SPOOL_FLOAT32, &three, 1, values, -1, made.out()), "the length of data is -1"));
    CHECK(is_invalid(make(SPOOL_FLOAT64, &three, 1, values, 12, made.out()), "float64[3] has 24 bytes, but 12"));
    CHECK(is_invalid(make(SPOOL_FLOAT32, &three, 1, values, 16, made.out()), "has 12 bytes, but 16"));
    CHECK(is_refused(make(SPOOL_FLOAT32, huge, 2, values, 0, made.out()), "too many elements"));
  };
  check(spool_tensor_create);
  check(spool_tensor_wrap);
  CHECK(is_refused(spool_tensor_create(SPOOL_BOOL, &three, 1, "\1\0\2", 3, made.out()), "0 or 1"));
  CHECK(is_invalid(spool_tensor_wrap(SPOOL_FLOAT32, &three, 1, nullptr, 0, made.out()), "has 12 bytes, but 0"));
  CHECK(is_refused(spool_tensor_wrap(SPOOL_FLOAT32, &three, 1, reinterpret_cast<char*>(values) + 1, 12, made.out()),
                   "align"));

  void* data = nullptr;
  std::int64_t count = -1;
  CHECK(is_refused(spool_tensor_data(c_zeros({3}), SPOOL_INT32, &data, &count), "holds float32, not int32"));
  CHECK(is_invalid(spool_tensor_data(c_zeros({3}), 10, &data, &count), "10 is not a spool_dtype"));
  CHECK(is_invalid(spool_tensor_data(c_zeros({3}), SPOOL_FLOAT32, nullptr, &count), "data is null"));
  CHECK(data == nullptr);
  CHECK(count == -1);
}

TEST_CASE("a tensor may have a narrow type") {
  std::uint16_t bits[] = {1, 2, 3};
  const std::int64_t three = 3;
  for (const spool_dtype dtype : {SPOOL_FLOAT16, SPOOL_BFLOAT16, SPOOL_INT8, SPOOL_UINT8}) {
    CTensor made;
    spool_dtype got = 0;
    CHECK(succeeds(spool_tensor_wrap(dtype, &three, 1, bits, dtype < SPOOL_INT8 ? 6 : 3, made.out())));
    CHECK(succeeds(spool_tensor_dtype(made, &got)));
    CHECK(got == dtype);
  }
}
