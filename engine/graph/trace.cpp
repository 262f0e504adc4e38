#include "graph/trace.hpp"

#include <set>

#include "op/identity.hpp"

namespace spool {

using namespace detail;

Graph detail::finish_graph(Tracer& tracer, Vars outputs, const std::vector<std::string>& names) {
  std::set<std::uint32_t> named;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Var& output = outputs[i];
    output = tracer.lift(output);
    const bool free = tracer.is_node_output(output) || tracer.name(output) == names[i];
    if (!free || named.contains(slot_of(output))) output = identity_operator()({&output, 1});
    named.insert(slot_of(output));
    tracer.name(output) = names[i];
  }
  GraphData graph = tracer.finish(outputs);
  sort_expressions(graph, tracer.expression_starts());
  assign_names(graph);
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(graph)));
}

Graph trace(const Function& f, const std::vector<Port>& inputs, const std::vector<std::string>& output_names) {
  std::set<std::string> taken;
  const auto claim = [&](const std::string& name) {
    if (name.empty()) fail("trace: an input or output has an empty name");
    if (!taken.insert(name).second) fail("trace: the name \"{}\" is given twice", name);
  };
  Tracer tracer(Tracer::Scope::top_level);
  Vars arguments;
  for (const Port& input : inputs) {
    claim(input.name);
    arguments.push_back(tracer.add_input(input));
  }
  const Vars outputs = f(arguments);
  std::vector<std::string> names = output_names;
  for (std::size_t i = 0; output_names.empty() && i < outputs.size(); ++i) {
    names.push_back(outputs.size() == 1 ? "output" : text("output{}", i));
  }
  if (names.size() != outputs.size()) {
    fail("trace: the function has {} results, but {} names were given", outputs.size(), names.size());
  }
  std::for_each(names.begin(), names.end(), claim);
  return finish_graph(tracer, outputs, names);
}

}  // namespace spool
