#include "random/philox_emit.hpp"

#include "op/emission.hpp"
#include "random/philox.hpp"

namespace spool::detail {
namespace {

// The IR has no unsigned types, so each 32-bit word is an int64 from 0 to this.
constexpr std::int64_t kWordMask = 0xFFFFFFFF;

using Words = std::vector<ir::Value>;

Words emit_philox(const ir::Value& key, const ir::Value& block, Distribution stream) {
  ir::Builder& code = key.code();
  const auto word = [&](const char* name, const ir::Value& initial) { return code.variable(name, int64, initial); };
  const ir::Reference c0 = word("c0", cast(block, int64)), c1 = word("c1", 0);
  const ir::Reference c2 = word("c2", static_cast<int>(stream)), c3 = word("c3", 0);
  const ir::Reference low_key = word("low_key", key & kWordMask), high_key = word("high_key", key >> 32);
  code.rolled_loop("turn", kPhiloxRounds, [&](const ir::Value&) {
    const ir::Value first = named("first", c0 * kPhiloxFirstFactor), second = named("second", c2 * kPhiloxSecondFactor);
    c0 = (second >> 32) ^ c1 ^ low_key;
    c1 = second & kWordMask;
    c2 = (first >> 32) ^ c3 ^ high_key;
    c3 = first & kWordMask;
    low_key = (low_key + kPhiloxLowKeyStep) & kWordMask;
    high_key = (high_key + kPhiloxHighKeyStep) & kWordMask;
  });
  return {c0, c1, c2, c3};
}

// The numbers that one block gives.
std::vector<ir::Value> draw(const Words& words, Distribution from, DType dtype) {
  const ir::Value halves[] = {words[1] * (kWordMask + 1) + words[0], words[3] * (kWordMask + 1) + words[2]};
  if (from == Distribution::bits) return {halves[0], halves[1]};
  const DType wide = words[0].code().wide(dtype);
  const auto fraction = [&](const ir::Value& bits) { return cast(bits >> 11, wide) * 0x1p-53; };
  if (from == Distribution::normal) {
    // The Box-Muller transform. Near 1, 1 - u comes from the bits of u, so that in float32 it does not round to 0.
    const ir::Value u = named("u", fraction(halves[0]));
    const ir::Value logarithm = where(u < 0.5, log1p(-u), log(fraction(halves[0] ^ -1) + 0x1p-53));
    const ir::Value radius = named("radius", sqrt(-2 * logarithm)), angle = named("angle", kTurn * fraction(halves[1]));
    return {cast(radius * cos(angle), dtype), cast(radius * sin(angle), dtype)};
  }
  if (dtype == float64) return {fraction(halves[0]), fraction(halves[1])};
  std::vector<ir::Value> numbers;
  for (const ir::Value& word : words) numbers.push_back(cast(cast(word >> 8, int32), float32) * 0x1p-24);
  return numbers;
}

}  // namespace

void emit_random(const Emission& call) {
  ir::Builder& code = call.code;
  const ir::Array keys = call.input(0, "keys"), y = call.output(0, "y");
  const std::int64_t count = product(call.shape(0)), length = product(call.result_shape()) / count;
  const std::string& name = call.text("distribution");
  const Distribution from = name == "bits"     ? Distribution::bits
                            : name == "normal" ? Distribution::normal
                                               : Distribution::uniform;
  const std::int64_t per_block = from == Distribution::uniform && y.dtype() == float32 ? 4 : 2;
  code.parallel_loop("i", count, [&](const ir::Value& i) {
    code.parallel_loop("block", (length + per_block - 1) / per_block, [&](const ir::Value& block) {
      const std::vector<ir::Value> numbers = draw(emit_philox(keys[i], block, from), from, y.dtype());
      for (std::int64_t k = 0; k < per_block; ++k) {
        const ir::Value position = block * per_block + k;
        code.when(k <= (length - 1) % per_block || position < length, [&] { y[i * length + position] = numbers[k]; });
      }
    });
  });
}

}  // namespace spool::detail
