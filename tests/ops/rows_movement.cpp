#include <cmath>

#include "table.hpp"

namespace spool::test {
namespace {

using I = const Shape&;

// The first input's elements under a shape in which -1 stands for its first size.
Reference shaped(const Shape& pattern) {
  return [pattern](In x) {
    Shape shape = pattern;
    std::replace(shape.begin(), shape.end(), std::int64_t{-1}, x[0].shape[0]);
    return x[0].reshaped(shape);
  };
}

// The first input with another size on one axis, along which position i holds what `source(i)` did.
Array taken(const Array& x, int axis, std::int64_t size, const std::function<std::int64_t(std::int64_t)>& source) {
  return generate(with(x.shape, axis, size), [&](I i) { return x(with(i, axis, source(i[axis]))); });
}

Reference picked(int axis, const Shape& positions) {
  return [=](In x) { return taken(x[0], axis, std::ssize(positions), [&](std::int64_t i) { return positions[i]; }); };
}

Reference cut(const std::vector<Shape>& parts) {
  return [parts](In x) {
    Arrays results;
    for (const Shape& positions : parts) results.push_back(picked(1, positions)(x)[0]);
    return results;
  };
}

std::int64_t position(double index, std::int64_t size) { return (std::llround(index) + size) % size; }

Array rotated(In x) {
  I s = x[0].shape;
  return generate({s[1], s[2], s[0]}, [&](I i) { return x[0]({i[2], i[0], i[1]}); });
}

Array reversed_axes(In x) {
  return generate({x[0].shape[1], x[0].shape[0]}, [&](I i) { return x[0]({i[1], i[0]}); });
}

Array expanded(In x) { return generate({2, x[0].shape[0], 3}, x[0]); }

Array summed_down(In x) { return fold_to(x[0], x[1].shape, total); }

Array unsliced(In x) {
  return generate(x[1].shape, [&](I i) { return i[1] % 2 == 1 ? x[0]({i[0], (3 - i[1]) / 2}) : 0; });
}

Reference joined(int axis) {
  return [axis](In x) {
    std::vector<std::pair<const Array*, std::int64_t>> sources;
    for (const Array& piece : x) {
      for (std::int64_t k = 0; k < piece.shape[axis]; ++k) sources.emplace_back(&piece, k);
    }
    return generate(with(x[0].shape, axis, std::ssize(sources)),
                    [&](I i) { return (*sources[i[axis]].first)(with(i, axis, sources[i[axis]].second)); });
  };
}

Array gathered(In x) {
  I s = x[1].shape;
  return generate({2, s[0], s[1], 3}, [&](I i) { return x[0]({i[0], position(x[1]({i[1], i[2]}), 4), i[3]}); });
}

Array gathered_elements(In x) {
  return generate(x[1].shape, [&](I i) { return x[0](with(i, 1, position(x[1](i), 4))); });
}

Reference scattered(bool adds) {
  return [adds](In x) {
    Array y = x[0];
    for_each_index(x[1].shape, [&](I i) {
      double& target = y(with(i, 1, position(x[1](i), 4)));
      target = x[2](i) + (adds ? target : 0);
    });
    return y;
  };
}

Array tiled(In x) {
  return generate({2 * x[0].shape[0], 6}, [&](I i) { return x[0]({i[0] % x[0].shape[0], i[1] % 2}); });
}

// One row is added above; two columns are added on the left, and one is cropped on the right.
Array padded(In x) {
  return generate({x[0].shape[0] + 1, 5}, [&](I i) {
    return i[0] < 1 || i[1] < 2 ? x.back()({}) : x[0]({i[0] - 1, i[1] - 2});
  });
}

Reference triangle(std::int64_t lowest, std::int64_t highest) {
  return [=](In x) {
    return generate(x[0].shape, [&](I i) { return i[2] - i[1] >= lowest && i[2] - i[1] <= highest ? x[0](i) : 0; });
  };
}

// Philox4x32-10 as its paper states it, on the counter (block, 0, 1, 0). A float32 is the top 24 bits of a word.
Array philox_uniform(In x) {
  return generate({x[0].shape[0], 6},
                  [&](I i) {
                    auto key = static_cast<std::uint64_t>(x[0]({i[0]}));
                    std::uint64_t c[] = {static_cast<std::uint64_t>(i[1] / 4), 0, 1, 0};
                    constexpr std::uint64_t kWord = 0xFFFFFFFF;
                    for (std::uint64_t round = 0; round < 10; ++round) {
                      const std::uint64_t p = 0xD2511F53 * c[0], q = 0xCD9E8D57 * c[2];
                      c[0] = ((q >> 32) ^ c[1] ^ (key + round * 0x9E3779B9)) & kWord;
                      c[2] = ((p >> 32) ^ c[3] ^ (round * 0xBB67AE85)) & kWord;
                      c[1] = q & kWord;
                      c[3] = p & kWord;
                    }
                    return static_cast<double>(c[i[1] % 4] >> 8) / (1 << 24);
                  })
      .as(float32);
}

Function padding(Padding mode) {
  return [mode](X x) { return pad(x, {0, 2}, {0, 5}, mode); };
}

}  // namespace

Rows movement_rows() {
  const Input x = data({kN, 4}), cube = data({kN, 2, 3}), places = indices({kN, 3}, -4, 4), updates = data({kN, 3});
  const Attrs backwards{{"starts", Shape{-1}}, {"ends", Shape{-9}}, {"axes", Shape{1}}, {"steps", Shape{-2}}};
  const Input start = integers({-1}), end = integers({-9}), axis = integers({1}), step = integers({-2});
  return {
      direct("Shape", {}, {cube},
             [](In v) {
               return Array{{3}, Line(v[0].shape.begin(), v[0].shape.end()), int64};
             }),
      direct("Shape", {{"start", 1}, {"end", -1}}, {cube},
             [](In) {
               return Array{{1}, {2}, int64};
             }),
      direct("Reshape", {}, {cube, integers({-1, 3, 2})}, shaped({-1, 3, 2}), {{7}}),
      {"Reshape",
       [](X v) {
         return reshape(v, {shape_of(v, 0, 1), 6});
       },
       {cube},
       shaped({-1, 6}),
       {{2, 4}}},
      {"Flatten", [](X v) { return flatten(v); }, {cube}, shaped({-1, 6}), {Shape()}},
      {"Squeeze", [](X v) { return squeeze(v, {-2}); }, {data({kN, 1, 3})}, shaped({-1, 3}), {{2, 3}}},
      direct("Squeeze", {}, {data({kN, 1, 3}), axis}, shaped({-1, 3}), {{2, 3}}),
      {"Unsqueeze",
       [](X v) {
         return unsqueeze(v, {-1, 1});
       },
       {x},
       shaped({-1, 1, 4, 1})},
      direct("Unsqueeze", {}, {x, integers({2, 0})}, shaped({1, -1, 1, 4}), {Shape()}),
      {"Transpose",
       [](X v) {
         return transpose(v, {1, 2, 0});
       },
       {cube},
       rotated,
       {{2, 3}}},
      {"Transpose", [](X v) { return transpose(v); }, {x}, reversed_axes},
      {"Transpose", [](X v) { return swap_axes(v, -1, 0); }, {x}, reversed_axes},
      direct("Expand", {}, {data({kN, 1}), integers({2, -1, 3})}, expanded, {{4, 2}}),
      {"Expand",
       [](X v) {
         return expand(v, {2, 1, 3});
       },
       {data({kN, 1})},
       expanded,
       {{4, 2}}},
      direct("ExpandGradient", {}, {data({2, kN, 3}), data({kN, 1})}, summed_down, {{3}}),
      direct("ExpandGradient", {{"allow_broadcast_fastpath", true}}, {x, data({4})}, summed_down),
      direct("ExpandGradient", {}, {x, x}, summed_down),
      {"Slice", [](X v) { return slice(v, -1, 1, 9); }, {x}, picked(1, {1, 2, 3}), {Shape()}},
      direct("Slice", backwards, {x}, picked(1, {3, 1}), {{4}}),
      direct("Slice", {}, {x, start, end, axis, step}, picked(1, {3, 1}), {{4}}),
      direct("Slice", {}, {data({4, kN}), integers({1}), integers({-1})}, picked(0, {1, 2})),
      direct("SliceGradient", backwards, {data({kN, 2}), x}, unsliced, {{kN, 3}}),
      direct("SliceGradient", {}, {data({kN, 2}), x, start, end, axis, step}, unsliced, {{kN, 3}}),
      {"Concat", [](const Vars& v) { return concat(v, -1); }, {x, data({kN, 1}), x}, joined(1), {{2, 4}}},
      {"Concat", [](const Vars& v) { return concat(v); }, {data({2, 4}), x}, joined(0), {{4}}},
      {"Split", [](X v) { return split(v, 3, 1); }, {data({kN, 7})}, cut({{0, 1, 2}, {3, 4, 5}, {6}}), {{4}}},
      {"Split", applied("Split", {{"axis", -1}}, 3), {x, integers({1, 0, 3})}, cut({{0}, {}, {1, 2, 3}}), {{2, 3}}},
      {"Gather", [](X v, X i) { return gather(v, i, 1); }, {data({2, 4, 3}), indices({kN, 2}, -4, 4)}, gathered, {{4}}},
      {"Gather",
       [](X v, X i) { return gather(v, i, -1); },
       {x, indices({}, -4, 4, int32)},
       [](In v) { return picked(1, {position(v[1]({}), 4)})(v)[0].reshaped({v[0].shape[0]}); }},
      {"GatherElements", [](X v, X i) { return gather_elements(v, i, 1); }, {x, places}, gathered_elements, {{2, 4}}},
      {"ScatterElements",
       [](X v, X i, X u) { return scatter(v, i, u, 1); },
       {x, places, updates},
       scattered(false),
       {{2, 4}}},
      {"ScatterElements",
       [](X v, X i, X u) { return scatter_add(v, i, u, -1); },
       {x, indices({kN, 4}, -4, 4, int32), x},
       scattered(true),
       {{kN, 4}, {kN, 2}}},
      direct("Range", {}, {integers({7}), integers({-2}), integers({-3})},
             [](In) {
               return Array{{3}, {7, 4, 1}, int64};
             },
             {{2}}),
      direct("Tile", {}, {data({kN, 2}), integers({2, 3})}, tiled, {{4}}),
      {"Tile",
       [](X v) {
         return tile(v, {2, 3});
       },
       {data({kN, 2})},
       tiled},
      direct("Pad", {}, {x, integers({1, 2, 0, -1}), data({})}, padded, {{4}}),
      {"Pad",
       [](X v, X fill) {
         return pad(v, {1, 2}, {0, -1}, Padding::constant, fill);
       },
       {x, data({})},
       padded,
       {{2, 4}, {2}}},
      {"Pad", padding(Padding::edge), {x}, picked(1, {0, 0, 0, 1, 2, 3, 3, 3, 3, 3, 3})},
      {"Pad", padding(Padding::reflect), {x}, picked(1, {2, 1, 0, 1, 2, 3, 2, 1, 0, 1, 2})},
      {"Pad", padding(Padding::wrap), {x}, picked(1, {2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0})},
      {"Trilu", [](X v) { return tril(v, -1); }, {data({2, kN, 3})}, triangle(-99, -1), {{4}}},
      {"Trilu", [](X v) { return triu(v, 1); }, {cube}, triangle(1, 99)},
      direct("Dropout", {}, {x}, [](In v) { return v[0]; }),
      direct("ExampleKey", {}, {data({kN}, 0, 1e6)}, [](In v) { return v[0]; }),
      direct("Random", {}, {data({kN}, 0, 1e6), integers({6})}, philox_uniform, {{2}, {2, 2}}),
  };
}

}  // namespace spool::test
