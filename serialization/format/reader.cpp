// Reads a graph by applying its nodes under a Tracer, so that a file gets the same checks as C++ code.
#include <set>

#include "catalogue.hpp"
#include "format/attribute_text.hpp"
#include "format/format.hpp"
#include "format/wiring.hpp"
#include "graph/tracer.hpp"
#include "tensors/json_tensor.hpp"

namespace spool::detail {
namespace {

// Passes over anything malformed, which the Reader reports with its place.
void collect_operators(Json graph, std::set<std::string_view>& names) {
  const std::optional<Json> nodes = graph.is_object() ? graph.find("nodes") : std::nullopt;
  if (!nodes || !nodes->is_array()) return;
  for (const Json node : nodes->elements()) {
    if (!node.is_object()) continue;
    if (const auto op = node.find("op"); op && op->is_string()) names.insert(op->string());
    if (const auto attrs = node.find("attrs"); attrs && attrs->is_object()) {
      for (const Json::Member attr : attrs->members()) collect_operators(attr.value, names);
    }
  }
}

void check_operators(Json graph) {
  std::set<std::string_view> used;
  collect_operators(graph, used);
  std::erase_if(used, [](std::string_view name) { return catalogue().find(name) != nullptr; });
  if (used.empty()) return;
  std::vector<std::string> known;
  for (const OpDef* op : catalogue().all()) known.push_back(op->name);
  std::vector<std::string> unknown;
  for (const std::string_view name : used) unknown.push_back(text("\"{}\"{}", name, suggestion(name, known)));
  fail("unknown operator{} {}", unknown.size() == 1 ? "" : "s", join(unknown));
}

void check_format(Json root) {
  if (!root.is_object() || !root.find("format")) {
    fail(R"(this is not a graph file, which is an object with "format": "{}")", kFormatName);
  }
  read_field(root, "format", [](Json format) {
    if (format.string() != kFormatName) format.mismatch(text("\"{}\"", kFormatName));
  });
  const std::int64_t version = read_field(root, "version", &Json::integer);
  if (version != kFormatVersion)
    fail("the file has version {}, but this spool reads version {}", version, kFormatVersion);
  root.allow_only({"format", "version", "metadata", "tensor_file", "inputs", "parameters", "constants", "nodes",
                   "updates", "outputs"});
}

std::vector<Size> read_sizes(Json json) {
  std::vector<Size> sizes;
  for (const Json size : json.elements()) {
    sizes.push_back(size.is_string() ? Size(std::string(size.string())) : Size(size.integer()));
  }
  return sizes;
}

// Reads one graph or subgraph.
class Reader {
 public:
  /// `side` holds the side file's tensors, if there is one.
  Reader(Tracer::Scope scope, const NamedTensors* side) : tracer_(scope), side_(side) {}

  GraphData read(Json graph) {
    read_sources(read_field(graph, "inputs", list), "input", &Reader::read_input);
    if (graph.find("parameters"))
      read_sources(read_field(graph, "parameters", list), "parameter", &Reader::read_parameter);
    if (graph.find("constants")) read_sources(read_field(graph, "constants", list), "constant", &Reader::read_constant);
    wiring_.connect(read_field(graph, "nodes", list));
    values_.resize(wiring_.slot_count());
    for (const std::uint32_t n : wiring_.order()) read_node(n);

    Vars outputs;
    read_field(graph, "outputs", [&](Json names) {
      for (const Json name : names.elements()) outputs.push_back(value(name));
    });
    if (graph.find("updates")) read_field(graph, "updates", [&](Json updates) { read_updates(updates); });
    return tracer_.finish(outputs);
  }

 private:
  static Json list(Json json) {
    if (!json.is_array()) json.mismatch("a list");
    return json;
  }
  const Var& value(Json name) const { return values_[wiring_.slot(name.string())]; }

  void read_sources(Json entries, std::string_view kind, Var (Reader::*read_one)(Json, const std::string&)) {
    std::size_t index = 0;
    for (const Json entry : entries.elements()) {
      const std::string_view name =
          within([&] { return text("{} {}", kind, index); }, [&] { return read_field(entry, "name", &Json::string); });
      within([&] { return text("{} \"{}\"", kind, name); },
             [&] {
               wiring_.define_source(name);
               values_.push_back((this->*read_one)(entry, std::string(name)));
             });
      ++index;
    }
  }

  Var read_input(Json entry, const std::string& name) {
    entry.allow_only({"name", "dtype", "shape"});
    return tracer_.add_input({name, read_field(entry, "dtype", read_dtype), read_field(entry, "shape", read_sizes)});
  }

  Var read_parameter(Json entry, const std::string& name) {
    return tracer_.lift(parameters_[name] = parameter(read_tensor(entry), name));
  }

  Var read_constant(Json entry, const std::string& name) { return tracer_.add_constant(name, read_tensor(entry)); }

  Tensor read_tensor(Json entry) const {
    entry.allow_only({"name", "dtype", "shape", "data", "tensor"});
    const DType dtype = read_field(entry, "dtype", read_dtype);
    const Shape shape = read_field(entry, "shape", read_shape);
    if (!entry.find("tensor")) return read_data(entry, dtype, shape);

    if (entry.find("data")) fail(R"(it has both "data" and "tensor")");
    if (!side_) fail(R"(it has a "tensor", but the graph names no "tensor_file")");
    const std::string_view key = read_field(entry, "tensor", &Json::string);
    const auto stored = side_->find(std::string(key));
    if (stored == side_->end()) fail("the side file has no tensor \"{}\"", key);
    const Tensor& tensor = stored->second;
    if (tensor.dtype() != dtype || tensor.shape() != shape) {
      fail("it is {}, but the side file holds {}", describe(dtype, shape), describe(tensor.dtype(), tensor.shape()));
    }
    return tensor;
  }

  void read_node(std::uint32_t n) {
    const Wiring::Entry& node = wiring_.node(n);
    const OpDef& op = *catalogue().find(node.json.at("op").string());
    const Attrs attrs = within([&] { return wiring_.place(n); }, [&] { return read_attrs(op, node.json); });
    SmallVector<Var, 4> inputs;
    for (const Slot slot : wiring_.inputs(n)) inputs.push_back(values_[slot]);

    const OriginPtr origin =
        std::make_shared<const Origin>(Origin{&op, n, std::string(wiring_.name(node.first_output))});
    const Scoped applying(context.origin, &origin);
    Slot slot = node.first_output;
    for (Var& output : op.apply_all(inputs, attrs, node.outputs)) {
      tracer_.name(output) = wiring_.name(slot);
      values_[slot++] = std::move(output);
    }
  }

  Attrs read_attrs(const OpDef& op, Json node) const {
    if (!node.find("attrs")) return {};
    std::vector<Attr> attrs;
    for (const Json::Member member : read_field(node, "attrs", &Json::members)) {
      const AttrSpec& spec = find_attribute(op, member.key);
      const auto read_value = [&] {
        return spec.kind == AttrKind::graph ? read_subgraph(member.value) : read_attribute(spec.kind, member.value);
      };
      attrs.push_back({spec.name, within([&] { return text("attribute \"{}\"", spec.name); }, read_value)});
    }
    return Attrs(std::move(attrs));
  }

  AttrValue read_subgraph(Json graph) const {
    graph.allow_only({"inputs", "constants", "nodes", "outputs"});
    return std::make_shared<const GraphData>(Reader(Tracer::Scope::subgraph, side_).read(graph));
  }

  void read_updates(Json updates) const {
    for (const Json::Member update : updates.members()) {
      const auto target = parameters_.find(update.key);
      if (target == parameters_.end()) fail("\"{}\" is not a parameter", update.key);
      target->second.assign(value(update.value));
    }
  }

  Tracer tracer_;
  const NamedTensors* side_;
  Wiring wiring_;
  /// By slot.
  Vars values_;
  std::map<std::string, Var, std::less<>> parameters_;
};

// Results are looked up by name, so only a subgraph may repeat one.
void check_distinct_outputs(const GraphData& graph) {
  std::set<ValueId> seen;
  for (const ValueId id : graph.outputs) {
    if (!seen.insert(id).second) fail(R"("outputs": "{}" is listed twice)", graph.values[id].name);
  }
}

}  // namespace

Graph read_graph(std::string_view source, const OpenSideFile& open_side_file) {
  const JsonDocument document(source, "metadata");
  const Json root = document.root();
  check_format(root);
  check_operators(root);
  std::optional<NamedTensors> side;
  if (root.find("tensor_file")) side = open_side_file(std::string(read_field(root, "tensor_file", &Json::string)));

  GraphData graph = Reader(Tracer::Scope::top_level, side ? &*side : nullptr).read(root);
  check_distinct_outputs(graph);
  if (root.find("metadata")) {
    read_field(root, "metadata", &Json::members);
    graph.metadata = root.at("metadata").dump();
  }
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(graph)));
}

}  // namespace spool::detail
