#include "device/accelerator.hpp"
#include "dispatch/parameters.hpp"
#include "dispatch/placement.hpp"
#include "graph/replay.hpp"
#include "tensor/device_memory.hpp"

namespace spool {

using namespace detail;

namespace {

std::vector<Port> ports_of(const GraphData& graph, const std::vector<ValueId>& ids) {
  std::vector<Port> ports;
  for (const ValueId id : ids) ports.push_back(port_of(graph, id));
  return ports;
}

}  // namespace

Size::Size(std::string name) : name_(std::move(name)) {
  if (name_.empty()) fail("a named size needs a name");
}

std::vector<Port> Graph::inputs() const { return ports_of(*data_, data_->inputs); }

std::vector<Port> Graph::outputs() const { return ports_of(*data_, data_->outputs); }

std::size_t Graph::node_count() const { return data_->nodes.size(); }

std::map<std::string, Var> Graph::parameters() const {
  std::map<std::string, Var> by_name;
  for (const Parameter& entry : data_->parameters) by_name[data_->values[entry.value].name] = entry.var;
  return by_name;
}

Var Graph::parameter(std::string_view name) const {
  std::vector<std::string> names;
  for (const Parameter& entry : data_->parameters) {
    names.push_back(data_->values[entry.value].name);
    if (names.back() == name) return entry.var;
  }
  fail("the graph has no parameter \"{}\"{}", name, suggestion(name, names));
}

Device Graph::device() const { return data_->device; }

Graph Graph::to(Device target) const {
  // Start the device, so that an unusable one is reported now even if the graph has no parameters to copy.
  if (!target.is_cpu()) accelerator(target);
  GraphData copy = *data_;
  copy.device = target;
  for (Parameter& entry : copy.parameters) {
    const bool undecided = is_undecided(entry.var);
    entry.var = parameter_owning(copy_to(tensor_of(entry.var), target), entry.var.name());
    cell_of(entry.var)->undecided = undecided;
  }
  return Graph(std::make_shared<const GraphData>(std::move(copy)));
}

Vars Graph::operator()(const Vars& arguments) const {
  check_arguments(*data_, arguments);
  const Device target = device_for(*data_, arguments);
  Vars outputs = Replay(*data_)(arguments);
  // An output that is a view of one of the graph's constants is copied, because the caller may write to it.
  for (Var& output : outputs) {
    const auto is_viewed = [&](ValueId id) { return &owner(data_->type(id)) == &owner(tensor_of(output)); };
    // Only a plain output is copied: a custom rule can give a constant a derivative, which the copy would lose.
    if (is_plain(output) && (std::any_of(data_->constants.begin(), data_->constants.end(), is_viewed) ||
                             data_->uploads.holds(tensor_of(output)))) {
      output = tensor_of(output).clone();
    }
    output = placed(current_value(std::move(output)), target);
  }
  return outputs;
}

}  // namespace spool
