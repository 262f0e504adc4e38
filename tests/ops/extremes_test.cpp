// Sizes and attributes at the ends of their ranges.
#include "engine/expect.hpp"
#include "table.hpp"

namespace spool::test {
namespace {

constexpr std::int64_t kMaxSize = std::numeric_limits<std::int64_t>::max();

// Refuses any block of over a megabyte while it lives.
struct LittleMemory {
  LittleMemory() {
    set_allocator({[](void*, std::size_t bytes, std::size_t alignment) {
                     return bytes > 1 << 20 ? nullptr : ::operator new(bytes, std::align_val_t(alignment));
                   },
                   [](void*, void* memory, std::size_t, std::size_t alignment) {
                     ::operator delete(memory, std::align_val_t(alignment));
                   }});
  }
  ~LittleMemory() { set_allocator({}); }
};

TEST_CASE_FIXTURE(LittleMemory, "the tables of a convolution or a pooling count as the allocator's memory") {
  const auto padded = [](X x, X w) { return conv(x, w, {.pads = {1 << 20, 0}}); };
  CHECK_THROWS_AS(compile(trace(padded, {{"x", float32, {1, 1, 3}}, {"w", float32, {1, 1, 2}}})), OutOfMemory);
  // The image and the result are small, but each of 1,001 windows has 1,000 taps.
  CHECK_THROWS_AS(max_pool(ones({1, 1, 2000}), {1000}, {.strides = {1}}), OutOfMemory);
}

TEST_CASE("an empty image whose padded size overflows is refused") {
  CHECK_REFUSES(conv(zeros({0, 1, kMaxSize}), ones({1, 1, 2}), {.pads = {2, 0}}), "has a size out of range");
}

TEST_CASE("a plan slices the far end of a huge axis of an empty tensor") {
  const Function last = [](X x) { return slice(x, 1, -1, kMaxSize); };
  CHECK(compile(last)(zeros({0, kMaxSize}, float64)).shape() == Shape{0, 1});
}

TEST_CASE("an integer is never taken for one of inference's symbols") {
  const Shape symbol{detail::kFirstSymbol};
  const Attrs bounds{{"starts", Shape{-1}}, {"ends", Shape{0}}};
  const Var x = ones({4}), first = ones({1}), zero = tensor<std::int64_t>({0});
  CHECK_REFUSES(applied("SliceGradient", bounds.with("steps", symbol))(first, x),
                "\"steps\" has an entry out of range");
  CHECK_REFUSES(applied("SliceGradient")(first, x, zero, detail::to_tensor(symbol)),
                "input 3 has an element out of range");
  CHECK_REFUSES(applied("MaxPoolGradient", {{"kernel_shape", symbol}})(ones({1, 1, 1}), ones({1, 1, 4})),
                "the window has a size out of range");
}

}  // namespace
}  // namespace spool::test
