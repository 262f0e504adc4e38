#include "trainer/placement.hpp"

#include "graph/graph_data.hpp"
#include "layers/frozen.hpp"

namespace spool::detail {

Placement::Placement(const Graph& given, std::optional<Device> device)
    : device_(device.value_or(given.device())), working_(given) {
  const std::vector<Parameter>& own = data_of(given).parameters;
  for (const Parameter& parameter : own) {
    if (is_frozen(parameter.var)) frozen_.push_back(data_of(given).values[parameter.value].name);
  }
  const auto is_there = [&](const Parameter& parameter) { return parameter.var.device() == device_; };
  if (given.device() == device_ && std::all_of(own.begin(), own.end(), is_there)) return;
  working_ = given.to(device_);
  for (std::size_t i = 0; i < own.size(); ++i) copies_.emplace_back(own[i].var, data_of(working_).parameters[i].var);
}

TrainOptions Placement::adapted(TrainOptions options) const {
  options.freeze.insert(options.freeze.end(), frozen_.begin(), frozen_.end());
  if (!options.validation_graph) return options;
  GraphData validation = data_of(*options.validation_graph);
  validation.device = device_;
  for (Parameter& parameter : validation.parameters) {
    for (const auto& [given, copy] : copies_) {
      if (cell_of(parameter.var) == cell_of(given)) parameter.var = copy;
    }
  }
  options.validation_graph = GraphAccess::make(std::make_shared<const GraphData>(std::move(validation)));
  return options;
}

bool Placement::while_working(const std::function<bool()>& work) const {
  for (const auto& [given, copy] : copies_) copy.assign(given);
  try {
    const bool result = work();
    deliver();
    return result;
  } catch (...) {
    try {
      deliver();
    } catch (const Error&) {
      // The device has failed. The original error explains why, so that is the one to rethrow.
    }
    throw;
  }
}

void Placement::deliver() const {
  for (const auto& [given, copy] : copies_) given.assign(copy);
}

}  // namespace spool::detail
