#include "format/wiring.hpp"

#include <algorithm>

namespace spool::detail {

std::optional<Slot> Wiring::find(std::string_view name, std::size_t hash) const {
  return slots_.find(hash, [&](Slot slot) { return definitions_[slot].name == name; });
}

void Wiring::define(std::string_view name, std::uint32_t node) {
  if (name.empty()) fail("a name is empty");
  const std::size_t hash = std::hash<std::string_view>()(name);
  if (const std::optional<Slot> earlier = find(name, hash)) {
    const std::uint32_t first = definitions_[*earlier].node;
    fail("\"{}\" is defined twice: here, and by {}", name,
         first == kNoNode ? "an input, a parameter or a constant" : text("node {}", first));
  }
  slots_.add(hash, definitions_.size());
  definitions_.push_back({name, node});
}

Slot Wiring::slot(std::string_view name) const {
  if (const std::optional<Slot> found = find(name, std::hash<std::string_view>()(name))) return *found;
  std::vector<std::string> names;
  for (const Definition& definition : definitions_) names.emplace_back(definition.name);
  fail("\"{}\" is not defined{}", name, suggestion(name, names));
}

void Wiring::add_node(Json json) {
  json.allow_only({"op", "inputs", "outputs", "attrs"});
  read_field(json, "op", &Json::string);
  const auto first = static_cast<Slot>(definitions_.size());
  read_field(json, "outputs", [&](Json outputs) {
    if (outputs.elements().size() == 0) fail("a node needs at least one output");
    for (const Json output : outputs.elements()) define(output.string(), static_cast<std::uint32_t>(nodes_.size()));
  });
  nodes_.push_back({json, first, static_cast<std::uint32_t>(definitions_.size() - first)});
}

void Wiring::connect(Json nodes) {
  slots_.reserve(definitions_.size() + nodes.elements().size());
  nodes_.reserve(nodes.elements().size());
  for (const Json json : nodes.elements()) {
    within([&] { return text("node {}", nodes_.size()); }, [&] { add_node(json); });
  }
  for (std::uint32_t n = 0; n < nodes_.size(); ++n) {
    const auto read_inputs = [&](Json inputs) {
      for (const Json input : inputs.elements()) reads_.push_back(slot(input.string()));
    };
    nodes_[n].first_input = reads_.size();
    within([&] { return place(n); }, [&] { read_field(nodes_[n].json, "inputs", read_inputs); });
    nodes_[n].inputs = reads_.size() - nodes_[n].first_input;
  }
}

std::string Wiring::place(std::uint32_t n) const {
  return text("{} (node {}, \"{}\")", node(n).json.at("op").string(), n, name(node(n).first_output));
}

std::vector<std::uint32_t> Wiring::order() const {
  enum class State : std::uint8_t { unseen, on_path, placed };
  std::vector<State> states(nodes_.size(), State::unseen);
  std::vector<std::uint32_t> ordered;
  std::vector<Visit> path;
  const auto enter = [&](std::uint32_t n) {
    if (n == kNoNode || states[n] == State::placed) return;
    if (states[n] == State::on_path) fail_cycle(path, n);
    states[n] = State::on_path;
    path.push_back({n, 0});
  };
  for (std::uint32_t start = 0; start < nodes_.size(); ++start) {
    enter(start);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.followed < node(visit.node).inputs) {
        enter(definitions_[inputs(visit.node)[visit.followed++]].node);
        continue;
      }
      states[visit.node] = State::placed;
      ordered.push_back(visit.node);
      path.pop_back();
    }
  }
  return ordered;
}

void Wiring::fail_cycle(std::span<const Visit> path, std::uint32_t again) const {
  constexpr std::size_t kMaxShown = 10;
  const auto needed_by = [&](const Visit& visit) {
    return text("\"{}\"", name(inputs(visit.node)[visit.followed - 1]));
  };
  auto visit = std::find_if(path.begin(), path.end(), [&](const Visit& other) { return other.node == again; });
  std::vector<std::string> names{needed_by(path.back())};
  for (; visit != path.end() && names.size() < kMaxShown; ++visit) names.push_back(needed_by(*visit));
  if (visit != path.end()) names.emplace_back("…");
  fail("the nodes form a cycle: {}", join(names, " needs "));
}

}  // namespace spool::detail
