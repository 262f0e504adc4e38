#include "solvers/gathered_jacobian.hpp"

#include <spool/ops.hpp>
#include <spool/plan.hpp>

#include "batch/vmap.hpp"
#include "dispatch/interpreter.hpp"
#include "reverse/arguments.hpp"
#include "solvers/cut_graph.hpp"

namespace spool::detail {
namespace {

// Moves `axis` to the front, and gives the other elements this shape.
Var rows_first(const Var& value, std::int64_t axis, std::int64_t rows, Shape rest) {
  Axes order = {axis};
  for (std::int64_t k = 0; k < value.rank(); ++k) {
    if (k != axis) order.push_back(k);
  }
  rest.insert(rest.begin(), rows);
  return reshape(transpose(value, order), rest);
}

// The derivatives of each row, as [rows, height, width]. A reverse sweep would add up those in a shared input over the
// rows, so they come from forward ones.
Var blocks_of(const CutGraph& graph, const RowwisePiece& piece, const Var& x) {
  const Vars inputs = graph.inputs_at(piece, x);
  const Function f = [&](const Vars& at) {
    return Vars{reshape(graph.value_from(piece, x, at), {piece.rows, piece.height})};
  };
  Arguments by_row;
  Vars blocks(inputs.size());
  for (int k = 0; k < std::ssize(inputs); ++k) {
    if (piece.inputs[k].axis != RowwisePiece::kShared) {
      by_row.push_back(k);
      continue;
    }
    const auto sweep = [&](const Var& direction) {
      const Arguments wrt = {k};
      return jvp(with_others_fixed(f, inputs, wrt), {inputs[k]}, {reshape(direction, dims(inputs[k]))}).tangents;
    };
    blocks[k] = transpose(map_directions(sweep, eye(product(dims(inputs[k])), inputs[k].dtype()))[0], {1, 2, 0});
  }
  if (!by_row.empty()) {
    const Pullback pullback = vjp(with_others_fixed(f, inputs, by_row), chosen(inputs, by_row));
    const auto sweep = [&](const Var& seed) { return pullback.pull(Vars{expand(seed, {piece.rows, piece.height})}); };
    const Vars swept = map_directions(sweep, eye(piece.height, pullback.values[0].dtype()));
    for (std::size_t i = 0; i < by_row.size(); ++i)
      blocks[by_row[i]] = rows_first(swept[i], piece.inputs[by_row[i]].axis + 1, piece.rows, {piece.height, -1});
  }
  for (Var& block : blocks) block = cast(block, float64);
  return concat(blocks, 2);
}

// The unknown behind each column of those, as [rows, width].
Tensor sources_by_row(const CutGraph& graph, const RowwisePiece& piece) {
  const EagerScope eagerly;
  Vars sources = graph.sources_of(piece);
  for (std::size_t k = 0; k < sources.size(); ++k) {
    const std::int64_t axis = piece.inputs[k].axis;
    sources[k] = axis == RowwisePiece::kShared
                     ? expand(reshape(sources[k], {1, -1}), {piece.rows, product(dims(sources[k]))})
                     : rows_first(sources[k], axis, piece.rows, {-1});
  }
  return sources.empty() ? zeros({0}, int32) : concat(sources, 1).value().contiguous();
}

}  // namespace

std::unique_ptr<GatheredJacobian> GatheredJacobian::make(const Function& f, std::size_t unknowns) {
  const auto graph = std::make_shared<const CutGraph>(f, unknowns);
  std::vector<RowwisePiece> pieces = graph->pieces();
  if (std::ranges::all_of(pieces, [](const RowwisePiece& piece) { return piece.width == 0; })) return nullptr;
  auto result = std::make_unique<GatheredJacobian>();
  JacobianLayout layout(unknowns);
  for (const RowwisePiece& piece : pieces) {
    result->batches_.push_back({piece.rows, piece.height, piece.width, {}, {}});
    const Tensor sources = sources_by_row(*graph, piece);
    place_inputs(result->batches_.back(), sources.data<std::int32_t>(), layout);
  }
  layout.finish();
  result->layout_ = std::make_shared<const JacobianLayout>(std::move(layout));
  result->blocks_ = compile([graph, pieces = std::move(pieces)](const Var& x) {
    Vars blocks;
    for (const RowwisePiece& piece : pieces) {
      if (piece.width > 0) blocks.push_back(blocks_of(*graph, piece, x));
    }
    return blocks;
  });
  return result;
}

void GatheredJacobian::place_inputs(Batch& batch, std::span<const std::int32_t> sources, JacobianLayout& layout) {
  batch.places.resize(sources.size());
  layout.columns_of.items.reserve(layout.columns_of.items.size() + sources.size());
  // The order of one row's inputs usually suits the next.
  std::vector<std::int64_t> order(batch.width);
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::int32_t> used(batch.width);
  for (std::int64_t row = 0; row < batch.rows; ++row) {
    const auto source = [own = sources.data() + row * batch.width](std::int64_t k) { return own[k]; };
    if (!std::ranges::is_sorted(order, {}, source)) std::ranges::sort(order, {}, source);
    std::int8_t* const places = batch.places.data() + row * batch.width;
    std::int32_t count = 0, last = 0;
    for (const std::int64_t k : order) {
      if (source(k) != last) used[count++] = (last = source(k)) - 1;
      places[k] = static_cast<std::int8_t>(count - 1);
    }
    batch.counts.push_back(static_cast<std::int8_t>(count));
    layout.add_rows(batch.height, std::span(used).first(count));
  }
}

void GatheredJacobian::evaluate(const Vector& x, Jacobian& jacobian) const {
  const Vars blocks = (*blocks_)(Vars{tensor(x)});
  double* target = jacobian.arrange(layout_).data();
  for (std::size_t b = 0, next = 0; b < batches_.size(); ++b) {
    const Batch& batch = batches_[b];
    if (batch.width == 0) continue;
    const Tensor values = blocks[next++].value().contiguous();
    const double* value = values.data<double>().data();
    const std::int8_t* places = batch.places.data();
    for (const std::int8_t count : batch.counts) {
      // With neither constants nor repeats among the inputs, each entry is written once.
      const bool is_plain = count == batch.width;
      if (!is_plain) std::fill_n(target, batch.height * count, 0);
      for (std::int64_t i = 0; i < batch.height; ++i, value += batch.width, target += count) {
        for (std::int64_t k = 0; is_plain && k < batch.width; ++k) target[places[k]] = value[k];
        for (std::int64_t k = 0; !is_plain && k < batch.width; ++k) {
          if (places[k] >= 0) target[places[k]] += value[k];
        }
      }
      places += batch.width;
    }
  }
}

}  // namespace spool::detail
