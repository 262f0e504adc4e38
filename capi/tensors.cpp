#include <spool/wrap.hpp>
#include <tuple>

#include "handles.hpp"

using namespace spool;
using namespace spool::capi;

namespace {

Shape shape_at(const std::int64_t* first, std::int32_t rank) {
  const auto sizes = array_at(first, rank, "shape");
  Shape shape(sizes.begin(), sizes.end());
  for (const std::int64_t size : shape) {
    if (size < 0) invalid("shape " + to_string(shape) + " has a negative size");
  }
  return shape;
}

void check_bytes(DType dtype, const Shape& shape, std::size_t given) {
  // Broadcasting a scalar counts the elements with a check for overflow, and allocates no memory for them.
  const std::uint64_t needed = zeros({}).broadcast_to(shape).size() * std::uint64_t{size_of(dtype)};
  if (given == needed) return;
  invalid(describe_type(dtype, shape) + " has " + std::to_string(needed) + " bytes, but " + std::to_string(given) +
          " were given");
}

// An Edit exists to tell tapes about writes. The C interface has no tapes, so it hands out the address directly.
void* elements_of(const Tensor& tensor) { return const_cast<void*>(tensor.address()); }

}  // namespace

spool_status spool_tensor_create(spool_dtype dtype, const int64_t* shape, int32_t rank, const void* data, int64_t bytes,
                                 spool_tensor** out) {
  return make_handle(__func__, out, [&] {
    const DType type = from_c(dtype);
    const Shape sizes = shape_at(shape, rank);
    const std::string_view source = bytes_at(data, bytes, "data");
    if (data) check_bytes(type, sizes, source.size());
    if (type == boolean && source.find_first_not_of({"\0\1", 2}) != std::string_view::npos) {
      throw Error("a bool must be 0 or 1");
    }
    spool_tensor tensor{.value = zeros(sizes, type)};
    source.copy(static_cast<char*>(elements_of(tensor.value)), source.size());
    return tensor;
  });
}

spool_status spool_tensor_wrap(spool_dtype dtype, const int64_t* shape, int32_t rank, void* data, int64_t bytes,
                               spool_tensor** out) {
  return make_handle(__func__, out, [&] {
    const DType type = from_c(dtype);
    const Shape sizes = shape_at(shape, rank);
    check_bytes(type, sizes, checked_count(data, bytes, "data"));
    return spool_tensor{.value = wrap(data, type, sizes)};
  });
}

void spool_tensor_free(spool_tensor* tensor) { free_handle(__func__, tensor); }

spool_status spool_tensor_dtype(const spool_tensor* tensor, spool_dtype* dtype) {
  return guarded(__func__, [&] { required(dtype, "dtype") = to_c(handle_at(tensor, "tensor").value.dtype()); });
}

spool_status spool_tensor_shape(const spool_tensor* tensor, const int64_t** shape, int32_t* rank) {
  return guarded(__func__, [&] {
    const Tensor& value = handle_at(tensor, "tensor").value;
    std::tie(required(shape, "shape"), required(rank, "rank")) = std::pair(value.shape().data(), value.rank());
  });
}

spool_status spool_tensor_data(const spool_tensor* tensor, spool_dtype expected, void** data, int64_t* count) {
  return guarded(__func__, [&] {
    const Tensor& value = handle_at(tensor, "tensor").value;
    if (const DType type = from_c(expected); type != value.dtype()) {
      throw Error("the tensor holds " + std::string(to_string(value.dtype())) + ", not " +
                  std::string(to_string(type)));
    }
    std::tie(required(data, "data"), required(count, "count")) = std::pair(elements_of(value), value.size());
  });
}
