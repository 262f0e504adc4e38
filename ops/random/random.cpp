#include "random/random.hpp"

#include <spool/ops/random.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "dispatch/placement.hpp"
#include "random/philox.hpp"
#include "random/philox_emit.hpp"
#include "runtime/parallel.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

template <class T, Distribution From>
Kernel bind_stream(std::int64_t keys, std::int64_t length) {
  constexpr std::int64_t kPerBlock = Draw<T, From>::kCount;
  const std::int64_t blocks = (length + kPerBlock - 1) / kPerBlock;
  return {[=, tasks = task_count(16 * keys * length, keys * blocks)](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      const Share mine = share(keys * blocks, tasks, task);
      std::int64_t key = mine.begin / blocks;
      for (std::int64_t i = mine.begin, block = i % blocks; i < mine.end; ++i) {
        const Draw<T, From> draw(buffers.in<std::uint64_t>(0)[key], block);
        const std::int64_t first = block * kPerBlock;
        std::copy_n(draw.values, std::min(kPerBlock, length - first), buffers.out<T>() + key * length + first);
        if (++block < blocks) continue;
        block = 0;
        ++key;
      }
    });
    return Fault();
  }};
}

Types infer_random(const Call& call) {
  const Shape shape = call.integers_in(1);
  for (const Dim dim : shape) call.require(dim >= 0 || !is_known(dim), "shape {} has a negative size", shape);
  const DType dtype = call.text("distribution") == "bits" ? int64 : parse_dtype(call.text("dtype")).value();
  return {{dtype, concatenated(call.shape(0), shape)}};
}

Kernel bind(const Call& call, const Types& outputs) {
  const std::int64_t keys = product(call.shape(0));
  const std::int64_t length = product(outputs[0].shape) / keys;
  if (outputs[0].dtype == int64) return bind_stream<std::int64_t, Distribution::bits>(keys, length);
  return visit_float(outputs[0].dtype, [&]<class T>(T) {
    return call.text("distribution") == "normal" ? bind_stream<T, Distribution::normal>(keys, length)
                                                 : bind_stream<T, Distribution::uniform>(keys, length);
  });
}

Var random_floats(const char* distribution, const Operand& key, const Sizes& shape, DType dtype) {
  if (!is_float(dtype)) fail("Random: the type is {}, but must be float32 or float64", dtype);
  return op<"Random">({var_of(key), shape.vector()},
                      {{"distribution", distribution}, {"dtype", std::string(to_string(dtype))}});
}

Vars lower_dropout(const Call& call) {
  const double ratio = call.number("ratio");
  call.require(ratio >= 0 && ratio <= 1, "the ratio is {}, but must be from 0 to 1", ratio);
  return {op<"Identity">({call[0]})};
}

AxisLabels random_axes(const Call& call, const Types& outputs) { return label_leading(call, outputs, call.rank()); }

}  // namespace

void draw_uniform(DType dtype, std::uint64_t key, std::int64_t first, std::int64_t count, void* out) {
  visit_float(dtype, [&]<class T>(T) {
    using Block = Draw<T, Distribution::uniform>;
    T* next = static_cast<T*>(out);
    for (std::int64_t at = first, end = first + count; at < end;) {
      const Block block(key, at / Block::kCount);
      do *next++ = block.values[at % Block::kCount];
      while (++at < end && at % Block::kCount != 0);
    }
  });
}

OpList random_operators() {
  return {{.name = "Random",
           .doc = "A tensor of the given shape for each key, from Philox4x32-10: uniform on [0, 1), standard normal, "
                  "or int64 bits that serve as new keys.",
           .signature = "key, shape",
           .inputs = {2},
           .types = kInt64,
           .typed = {0},
           .attrs = {choice_attr("distribution", {"uniform", "normal", "bits"}),
                     choice_attr("dtype", {"float32", "float64"})},
           .shape_values = {1},
           .infer = infer_random,
           .execution = {.bind = bind, .emit = emit_random},
           .derivative = {.kind = Derivative::none},
           .batch = batch_as_leading_axis,
           .structure = {.axes = random_axes}},
          {.name = "ExampleKey",
           .doc = "The key itself. Under vmap, each example gets a key of its own, split from this one.",
           .signature = "key",
           .types = kInt64,
           .infer = same_as_input,
           .lower = [](const Call& call) { return Vars{call[0]}; },
           .derivative = {.kind = Derivative::none},
           .batch = batch_as_leading_axis},
          {.name = "Dropout",
           .doc = "x itself. In training_graph(), the share `ratio` of its elements is dropped.",
           .signature = "x",
           .types = kFloats,
           .attrs = {number_attr("ratio", 0.5)},
           .lower = lower_dropout}};
}

}  // namespace detail

using namespace detail;

Var split_key(const Operand& key, std::int64_t count) {
  return op<"Random">({var_of(key), to_tensor({count})}, {{"distribution", "bits"}});
}

Var example_key(const Operand& key) { return op<"ExampleKey">({var_of(key)}); }

Var random_uniform(const Operand& key, const Sizes& shape, DType dtype) {
  return random_floats("uniform", key, shape, dtype);
}

Var random_normal(const Operand& key, const Sizes& shape, DType dtype) {
  return random_floats("normal", key, shape, dtype);
}

Var dropout(const Operand& x, const Operand& key, double rate) {
  if (!(rate >= 0 && rate <= 1)) fail("dropout: the rate is {}, but must be from 0 to 1", rate);
  Var values = var_of(x);
  if (var_of(key).rank() != 0) fail("dropout: the key has shape {}, but must be a scalar", dims(var_of(key)));
  if (rate == 0) return values;
  const DeviceScope ambient(values.device().is_cpu() ? context.device : values.device());
  return where(random_uniform(key, shape_of(values)) < rate, 0, values * (rate == 1 ? 0 : 1 / (1 - rate)));
}

}  // namespace spool
