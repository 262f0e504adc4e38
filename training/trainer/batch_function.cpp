#include "trainer/batch_function.hpp"

#include <spool/plan.hpp>

#include "dispatch/placement.hpp"
#include "graph/tracer.hpp"
#include "rows/flatten.hpp"
#include "rows/sharing.hpp"

namespace spool::detail {
namespace {

bool has_known_sizes(const GraphData& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.op->is_control_flow()) continue;
    for (const GraphData* subgraph : subgraphs_of(node)) {
      if (!has_known_sizes(*subgraph)) return false;
    }
  }
  return std::all_of(graph.values.begin(), graph.values.end(),
                     [](const Value& value) { return is_known(value.type.shape()); });
}

}  // namespace

BatchFunction::BatchFunction(Team team, const Objective& objective, Body body)
    : team_(std::move(team)),
      objective_(objective),
      body_(std::move(body)),
      whole_(compile([&objective, body = body_](const Vars& batch) { return body(objective.function(), batch); })) {}

Vars BatchFunction::operator()(const Dataset& data, const Tensor& rows) const {
  // With fewer rows than processes, each computes them all.
  if (team_.size() == 1 || rows.size() < team_.size()) return alone(data.take(rows));

  const std::vector<Tensor> types = data.types(rows.size());
  std::vector<Dim> sizes;
  for (const Tensor& type : types) sizes.insert(sizes.end(), type.shape().begin(), type.shape().end());
  auto found = shared_.find(sizes);
  if (found == shared_.end()) {
    std::optional<StagedFunction> made;
    try {
      made = shared(types, rows.size());
    } catch (...) {
      team_.any(true);
      throw;
    }
    if (team_.any(false)) fail("another process failed to prepare its share of the batch");
    found = shared_.emplace(std::move(sizes), std::move(made)).first;
  }
  const std::optional<StagedFunction>& staged = found->second;
  if (!staged) return alone(data.take(rows));

  const auto [begin, end] = team_.share(rows.size());
  Vars results = (*staged)(team_, [&, own = rows.sliced(0, begin, end)] { return data.take(own); });
  for (Var& result : results) result = placed(std::move(result), data.device());
  return results;
}

std::optional<StagedFunction> BatchFunction::shared(const std::vector<Tensor>& types, std::int64_t rows) const {
  const GraphData flat = trace_flat(objective_.function(), types);
  if (!has_known_sizes(flat)) return {};
  const RowAxes& axes = objective_.layout().axes;
  const auto [begin, end] = team_.share(rows);
  const RowShare share{rows, begin, end};

  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars batch;
  for (std::size_t i = 0; i < types.size(); ++i)
    batch.push_back(
        tracer.add_input({}, make_abstract(types[i].dtype(), share_shape(types[i].shape(), axes[i], share))));
  GraphData own =
      tracer.finish(body_([&](const Vars& arguments) { return apply_to_share(flat, axes, share, arguments); }, batch));
  prune(own);
  if (!has_known_sizes(own)) return {};
  return StagedFunction(std::move(own));
}

}  // namespace spool::detail
