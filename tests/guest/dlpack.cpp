#include <spool/dlpack.hpp>

#include "engine/expect.hpp"
#include "guest/dlpack_types.hpp"

#ifdef SPOOL_TEST_DLPACK

namespace spool::testing {
namespace {

// Another library's tensor: the last four of its values, as a 2 × 2 matrix.
template <class Managed>
struct Producer {
  float values[5] = {0, 1, 2, 3, 4};
  std::int64_t shape[2] = {2, 2};
  int deleted = 0;
  Managed managed{};

  Producer() {
    if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) managed.version = {1, 7};
    managed.dl_tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, sizeof(float)};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { ++static_cast<Producer*>(self->manager_ctx)->deleted; };
  }
};

TEST_CASE_TEMPLATE("DLPack comes in", Managed, DLManagedTensor, DLManagedTensorVersioned) {
  Producer<Managed> producer;
  Tensor row = from_dlpack(&producer.managed).sliced(0, 1, 2);
  CHECK(row.to_vector() == Numbers{3, 4});
  row.edit<float>()[0] = 30;
  CHECK(producer.values[3] == 30);
  CHECK(producer.deleted == 0);
  row = {};
  CHECK(producer.deleted == 1);

  std::int64_t strides[] = {1, 2};
  producer.managed.dl_tensor.strides = strides;
  producer.managed.deleter = nullptr;
  CHECK(from_dlpack(&producer.managed).to_vector() == Numbers{1, 30, 2, 4});
  producer.managed.dl_tensor = {producer.values + 4, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}};
  CHECK(from_dlpack(&producer.managed).item() == 4);
}

TEST_CASE_TEMPLATE("DLPack that cannot be used is refused and deleted", Managed, DLManagedTensor,
                   DLManagedTensorVersioned) {
  const auto check_refused = [](void (*spoil)(DLTensor&), const char* phrase) {
    Producer<Managed> producer;
    spoil(producer.managed.dl_tensor);
    CHECK_REFUSES(from_dlpack(&producer.managed), phrase);
    CHECK(producer.deleted == 1);
  };
  check_refused([](DLTensor& t) { t.device.device_type = kDLCUDA; }, "device of type 2");
  check_refused([](DLTensor& t) { t.dtype.bits = 8; }, "8 bits");
  check_refused([](DLTensor& t) { t.dtype.code = kDLUInt; }, "code 1");
  check_refused([](DLTensor& t) { t.dtype.lanes = 4; }, "4 lanes");
  check_refused([](DLTensor& t) { t.ndim = -1; }, "shape");
  check_refused([](DLTensor& t) { t.shape = nullptr; }, "shape");
  check_refused([](DLTensor& t) { t.shape[0] = -2; }, "negative");
  check_refused([](DLTensor& t) { t.data = nullptr; }, "null");
  check_refused([](DLTensor& t) { t.byte_offset = 1; }, "not aligned");
  check_refused([](DLTensor& t) { t.byte_offset = UINT64_MAX - 3; }, "past any memory");
  CHECK_REFUSES(from_dlpack(static_cast<Managed*>(nullptr)), "null");
}

TEST_CASE("narrow types go through DLPack under its codes") {
  for (const auto& kind : {std::pair{float16, kDLFloat}, {bfloat16, kDLBfloat}, {int8, kDLInt}, {uint8, kDLUInt}}) {
    const Tensor values = tensor<float>({1, 2, 100}).cast(kind.first);
    auto* managed = to_dlpack<DLManagedTensor>(values);
    CHECK(managed->dl_tensor.dtype.code == kind.second);
    CHECK(managed->dl_tensor.dtype.bits == 8 * size_of(kind.first));
    CHECK(near(from_dlpack(managed), values, 0));
  }
}

TEST_CASE_TEMPLATE("DLPack goes out", Managed, DLManagedTensor, DLManagedTensorVersioned) {
  Managed* managed = to_dlpack<Managed>(matrix<std::int64_t>({{1, 2, 3}, {4, 5, 6}}).transposed({1, 0}));
  const DLTensor& lent = managed->dl_tensor;
  CHECK(lent.device.device_type == kDLCPU);
  CHECK(Shape{lent.dtype.code, lent.dtype.bits, lent.dtype.lanes} == Shape{kDLInt, 64, 1});
  CHECK(Shape(lent.shape, lent.shape + lent.ndim) == Shape{3, 2});
  CHECK(Shape(lent.strides, lent.strides + lent.ndim) == Shape{1, 3});
  CHECK(static_cast<const std::int64_t*>(lent.data)[5] == 6);
  managed->deleter(managed);

  managed = to_dlpack<Managed>(zeros({0, 3}));
  CHECK(managed->dl_tensor.data == nullptr);
  CHECK(from_dlpack(managed).shape() == Shape{0, 3});

  for (const DType dtype : {float32, float64, int32, int64, boolean}) {
    const Tensor x = ones({2}, dtype), back = from_dlpack(to_dlpack<Managed>(x));
    CHECK(back.address() == x.address());
    CHECK(back.dtype() == dtype);
  }
  Producer<Managed> producer;
  managed = to_dlpack<Managed>(from_dlpack(&producer.managed));
  CHECK(producer.deleted == 0);
  managed->deleter(managed);
  CHECK(producer.deleted == 1);
}

TEST_CASE("versioned DLPack keeps a tensor read-only, and refuses another major version") {
  const float value = 1;
  for (const Tensor& x : {wrap(&value, {1}), ones({1}).broadcast_to({2})}) {
    auto* managed = to_dlpack<DLManagedTensorVersioned>(x);
    CHECK(managed->version.major == 1);
    CHECK(managed->flags == 1);
    CHECK_FALSE(from_dlpack(managed).is_writable());
    CHECK_REFUSES(to_dlpack<DLManagedTensor>(x), "read-only");
  }
  Producer<DLManagedTensorVersioned> producer;
  producer.managed.version.major = 2;
  CHECK_REFUSES(from_dlpack(&producer.managed), "major version is 2");
  CHECK(producer.deleted == 1);
}

}  // namespace
}  // namespace spool::testing
#endif
