#include "jacobian/compression.hpp"

#include <numeric>

#include "batch/vmap.hpp"
#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"
#include "jacobian/patterns.hpp"

namespace spool::detail {
namespace {

// A group's seeds and results may have this many elements for each entry, so that a matrix with one dense block does
// not take memory in proportion to its colours times its rows.
constexpr std::int64_t kMaxElementsPerEntry = 8;
// Groups that are smaller than either of these would save too little.
constexpr std::int64_t kMinGroupElements = 1 << 22, kMinGroupSweeps = 32;

}  // namespace

Vars spread_over(const Var& flat, const Vars& arguments) {
  Vars parts;
  std::int64_t start = 0;
  for (const Var& argument : arguments) {
    const std::int64_t end = start + product(dims(argument));
    const Var own = arguments.size() == 1 ? flat : slice(flat, -1, start, end);
    parts.push_back(reshape(own, concatenated(part(dims(flat), 0, flat.rank() - 1), dims(argument))));
    start = end;
  }
  return parts;
}

Compression::Compression(const Colouring& colouring, const Csr& entries, DType dtype, Device device)
    : dtype_(dtype), sweeps_(colouring.sweeps()) {
  const EagerScope eagerly;
  const std::int64_t count = std::ssize(entries.column_indices);
  const std::int64_t max_sweeps = std::max(kMinGroupSweeps, std::max(kMinGroupElements, kMaxElementsPerEntry * count) /
                                                                (entries.rows + entries.columns + 1));
  // For each sweep, its group and where its results start in that.
  std::vector<std::pair<std::size_t, std::int64_t>> places;
  for (const bool forward : {true, false}) {
    const Colours& side = forward ? colouring.columns : colouring.rows;
    const Tensor colours = tensor(side.of).to(device);
    for (std::int64_t colour = 0; colour < side.count; ++colour) {
      if (colour % max_sweeps == 0)
        groups_.push_back({forward, colours, colour, std::min(max_sweeps, side.count - colour)});
      places.emplace_back(groups_.size() - 1, colour % max_sweeps * (forward ? entries.rows : entries.columns));
    }
  }

  const auto for_each_entry = [&](const auto& visit) {
    for (std::int64_t row = 0; row < entries.rows; ++row) {
      for (const std::int64_t column : row_of(entries, row)) {
        const Colouring::Source source = colouring.source_of(row, column);
        visit(places[source.sweep].first, places[source.sweep].second + source.element);
      }
    }
  };
  const Tensor picks = allocate(int64, {count});
  std::vector<std::int64_t> next(groups_.size() + 1), order;
  if (groups_.size() > 1) for_each_entry([&](std::size_t group, std::int64_t) { ++next[group + 1]; });
  std::partial_sum(next.begin(), next.end(), next.begin());
  for_each_entry([&, all = elements<std::int64_t>(picks)](std::size_t group, std::int64_t pick) {
    if (groups_.size() > 1) order.push_back(next[group]);
    all[next[group]++] = pick;
  });
  order_ = tensor(order).to(device);
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    groups_[g].picks = picks.sliced(0, g == 0 ? 0 : next[g - 1], next[g]).to(device);
    if (groups_.size() <= 2) groups_[g].seeds = seeds_of(groups_[g], device).value();
  }
}

// A row for each sweep, with ones at the elements of its colour.
Var Compression::seeds_of(const Group& group, Device device) const {
  if (group.seeds.defined()) return Var(group.seeds).to(device);
  std::vector<std::int32_t> own(group.count);
  std::iota(own.begin(), own.end(), static_cast<std::int32_t>(group.first));
  return cast(Var(tensor(own, {group.count, 1})).to(device) == Var(group.colours).to(device), dtype_);
}

Var Compression::run(const Group& group, const Function& f, const Vars& arguments) const {
  if (group.forward) {
    const Vars seeds = spread_over(seeds_of(group, device_of(arguments[0])), arguments);
    const auto sweep = [&](const Vars& tangents) { return jvp(f, arguments, tangents).tangents; };
    return cast(map_over(sweep, seeds, SmallVector<bool, 8>(seeds.size(), true))[0], dtype_);
  }
  const Pullback pullback = vjp(f, arguments);
  const Var seeds = cast(seeds_of(group, device_of(pullback.values[0])), pullback.values[0].dtype());
  Vars rows = map_directions(pullback.pull, spread_over(seeds, pullback.values)[0]);
  for (Var& own : rows) own = reshape(own, {group.count, product(dims(own)) / group.count});
  return rows.size() == 1 ? rows[0] : concat(rows, 1);
}

Var Compression::values(const Function& f, const Vars& arguments) const {
  if (groups_.empty()) return Var(zeros({0}, dtype_)).to(device_of(arguments[0]));
  Vars picked;
  for (const Group& group : groups_) {
    const Var swept = run(group, f, arguments);
    picked.push_back(gather(reshape(swept, {-1}), Var(group.picks).to(device_of(swept))));
  }
  if (picked.size() == 1) return picked[0];
  for (Var& own : picked) own = own.to(device_of(picked[0]));
  return gather(concat(picked), Var(order_).to(device_of(picked[0])));
}

}  // namespace spool::detail
