#include "tensors/raw_array.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "files/limits.hpp"
#include "op/var_access.hpp"
#include "runtime/text.hpp"
#include "tensor/dims.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"

namespace spool::detail {
namespace {

template <class Stored, Element T>
void decode(std::string_view stored, bool big_endian, void* into, std::int64_t first) {
  T* values = static_cast<T*>(into);
  for (std::size_t i = 0; i < stored.size() / sizeof(Stored); ++i) {
    std::array<char, sizeof(Stored)> bytes;
    std::memcpy(bytes.data(), stored.data() + i * sizeof(Stored), sizeof(Stored));
    if (big_endian) std::reverse(bytes.begin(), bytes.end());
    const auto value = std::bit_cast<Stored>(bytes);
    if constexpr (std::is_same_v<Stored, std::uint64_t>) {
      if (!std::in_range<T>(value)) fail("element {} is {}, which does not fit int64", first + i, value);
    }
    values[i] = convert<T>(value);
  }
}

template <class Stored, Element T>
constexpr StoredType stored_as(std::string_view numpy, std::string_view safetensors, int idx = 0) {
  return {numpy, safetensors, idx, sizeof(Stored), dtype_of<T>, std::is_same_v<Stored, T>, decode<Stored, T>};
}

// The narrow types' own forms come first, and then those of the other element types, each in the order of DType.
constexpr int kNarrowTypeCount = kTypeCount - kComputeTypeCount;
constexpr StoredType kStoredTypes[] = {
    stored_as<Float16, Float16>("f2", "F16"),
    stored_as<BFloat16, BFloat16>("", "BF16"),
    stored_as<std::int8_t, std::int8_t>("i1", "I8"),
    stored_as<std::uint8_t, std::uint8_t>("u1", "U8"),
    stored_as<float, float>("f4", "F32", 0x0D),
    stored_as<double, double>("f8", "F64", 0x0E),
    stored_as<std::int32_t, std::int32_t>("i4", "I32", 0x0C),
    stored_as<std::int64_t, std::int64_t>("i8", "I64"),
    stored_as<std::uint8_t, bool>("b1", "BOOL"),
    stored_as<Float16, float>("f2", "F16"),
    stored_as<BFloat16, float>("", "BF16"),
    stored_as<std::int8_t, std::int32_t>("i1", "I8", 0x09),
    stored_as<std::int16_t, std::int32_t>("i2", "I16", 0x0B),
    stored_as<std::uint8_t, std::int32_t>("u1", "U8", 0x08),
    stored_as<std::uint16_t, std::int32_t>("u2", "U16"),
    stored_as<std::uint32_t, std::int64_t>("u4", "U32"),
    stored_as<std::uint64_t, std::int64_t>("u8", "U64"),
};

constexpr const StoredType& own_form(DType dtype) {
  return kStoredTypes[(index_of(dtype) + kNarrowTypeCount) % kTypeCount];
}
static_assert(holds_for_all_types([](DType dtype) {
                return own_form(dtype).dtype == dtype && own_form(dtype).size == size_of(dtype);
              }),
              "an element type has no stored form");

// Puts elements that come with the first axis changing fastest into a row-major tensor.
class FortranWalk {
 public:
  explicit FortranWalk(const Tensor& tensor) : tensor_(tensor), index_(tensor.rank(), 0) {}

  template <Element T>
  void put(std::span<const T> values) {
    const Shape &shape = tensor_.shape(), &strides = tensor_.strides();
    T* const out = elements<T>(tensor_);
    for (const T value : values) {
      out[offset_] = value;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        offset_ += strides[axis];
        if (++index_[axis] < shape[axis]) break;
        offset_ -= strides[axis] * std::exchange(index_[axis], 0);
      }
    }
  }

 private:
  Tensor tensor_;
  Shape index_;
  std::int64_t offset_ = 0;
};

}  // namespace

std::span<const StoredType> stored_types(NarrowTypes narrow) {
  return std::span(kStoredTypes).subspan(narrow == NarrowTypes::keep ? 0 : kNarrowTypeCount);
}

const StoredType& stored_type(DType dtype) { return own_form(dtype); }

void StoredArray::check_fills(std::uint64_t bytes) const {
  require_within(&FileLimits::rank, std::ssize(shape), "the array");
  const auto count = static_cast<std::uint64_t>(product(shape));
  if (bytes % type->size != 0 || bytes / type->size != count) {
    fail("{} needs {} elements of {} bytes, but {} bytes follow the header", describe(type->dtype, shape), count,
         type->size, bytes);
  }
}

std::uint64_t StoredArray::bytes_in_memory() const { return checked_size(shape) * size_of(type->dtype); }

Tensor StoredArray::read(ByteStream& stream) const {
  check_fills(stream.left());
  MemoryBudget().add(bytes_in_memory());
  Tensor tensor = allocate(type->dtype, shape);
  const bool reordered = fortran_order && shape.size() > 1;
  if (type->is_native && !big_endian && !reordered) {
    stream.read({elements<char>(tensor), byte_size(tensor)});
    return tensor;
  }
  constexpr std::int64_t kPiece = 1 << 13;
  const Tensor piece = reordered ? allocate(type->dtype, {kPiece}) : Tensor();
  FortranWalk walk(tensor);
  for (std::int64_t first = 0; first < tensor.size(); first += kPiece) {
    const std::string bytes = stream.take(kPiece * type->size);
    char* into = reordered ? elements<char>(piece) : elements<char>(tensor) + first * size_of(type->dtype);
    type->decode(bytes, big_endian, into, first);
    if (!reordered) continue;
    visit_any(type->dtype, [&]<class T>(T) { walk.put(piece.data<T>().first(bytes.size() / type->size)); });
  }
  return tensor;
}

Tensor StoredTensor::read() const {
  ByteStream stream = bytes.stream();
  return array.read(stream);
}

Contents elements_of(const Tensor& tensor) {
  return {byte_size(tensor), [tensor](const Contents::Sink& sink) {
            const Tensor dense = tensor.to(Device()).contiguous();
            sink({elements<char>(dense), byte_size(dense)});
          }};
}

void check_concrete(const Tensor& tensor) {
  if (!tensor.defined() || is_abstract(tensor)) fail("it has no value to save");
}

}  // namespace spool::detail
