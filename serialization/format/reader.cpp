// Reads a graph by applying its nodes under a Tracer, so that a file gets the same checks as C++ code.
#include <set>

#include "catalogue.hpp"
#include "dispatch/parameters.hpp"
#include "files/limits.hpp"
#include "format/attribute_text.hpp"
#include "format/format.hpp"
#include "format/precheck.hpp"
#include "format/wiring.hpp"
#include "graph/tracer.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"
#include "tensors/json_tensor.hpp"
#include "tensors/raw_array.hpp"

namespace spool::detail {
namespace {

// The tag of ir_version, which no JSON starts with.
constexpr char kOnnxFirstByte = '\x08';

template <class Map>
std::string nearest_key(std::string_view key, const Map& map) {
  std::vector<std::string> keys;
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return suggestion(key, keys);
}

// Hands out a side file's tensors. Each is copied only if it has been taken before, so weights are in memory once.
class SideTensors {
 public:
  explicit SideTensors(NamedTensors tensors) : tensors_(std::move(tensors)) {}

  /// The result has the type that the file holds, which may be narrower than `dtype`.
  Tensor take(const std::string& key, DType dtype, const Shape& shape) {
    const auto stored = tensors_.find(key);
    if (stored == tensors_.end()) fail("the side file has no tensor \"{}\"{}", key, nearest_key(key, tensors_));
    const Tensor& tensor = stored->second;
    if ((tensor.dtype() != dtype && widened(tensor.dtype()) != dtype) || tensor.shape() != shape) {
      fail("it is {}, but the side file holds {}", describe(dtype, shape), describe(tensor.dtype(), tensor.shape()));
    }
    memory_.add(tensor.size() * size_of(dtype), "the graph");
    const bool stands_in = !header(tensor).contiguous;  // See load_graph().
    return taken_.insert(&tensor).second || stands_in ? tensor : tensor.clone();
  }

 private:
  NamedTensors tensors_;
  std::set<const Tensor*> taken_;
  MemoryBudget memory_;
};

std::vector<Size> read_sizes(Json json) {
  check_rank(json.elements().size());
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
  Reader(Tracer::Scope scope, SideTensors* side) : tracer_(scope), side_(side), max_axes_(file_limits().rank) {}

  GraphData read(Json graph) {
    read_sources(read_field(graph, "inputs", list), "input", &Reader::read_input);
    if (graph.find("parameters"))
      read_sources(read_field(graph, "parameters", list), "parameter", &Reader::read_parameter);
    if (graph.find("constants")) read_sources(read_field(graph, "constants", list), "constant", &Reader::read_constant);
    wiring_.connect(read_field(graph, "nodes", list));
    values_.resize(wiring_.slot_count());
    tracer_.graph().values.reserve(wiring_.slot_count());
    tracer_.graph().nodes.reserve(wiring_.node_count());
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
  static std::string_view name_of(Json entry) {
    if (!entry.find("name")) entry.allow_only({"name", "dtype", "shape", "data", "tensor", "undecided"});
    return read_field(entry, "name", &Json::string);
  }
  const Var& value(Json name) const { return values_[wiring_.slot(name.string())]; }

  void read_sources(Json entries, std::string_view kind, Var (Reader::*read_one)(Json, const std::string&)) {
    std::size_t index = 0;
    for (const Json entry : entries.elements()) {
      const std::string_view name = within([&] { return text("{} {}", kind, index); }, [&] { return name_of(entry); });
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
    entry.allow_only({"name", "dtype", "shape", "data", "tensor", "undecided"});
    const Tensor stored = read_tensor(entry);
    const Var parameter = parameter_owning(as_declared(stored, entry), name);
    if (is_half(stored.dtype()) && is_float(parameter.dtype())) cell_of(parameter)->stored_as = stored.dtype();
    cell_of(parameter)->undecided = entry.find("undecided") && read_field(entry, "undecided", &Json::flag);
    return tracer_.lift(parameter);
  }

  Var read_constant(Json entry, const std::string& name) {
    entry.allow_only({"name", "dtype", "shape", "data", "tensor"});
    return tracer_.add_constant(name, as_declared(read_tensor(entry), entry));
  }

  static Tensor as_declared(const Tensor& stored, Json entry) {
    const DType dtype = read_field(entry, "dtype", read_dtype);
    return stored.dtype() == dtype ? stored : stored.cast(dtype);
  }

  Tensor read_tensor(Json entry) const {
    const DType dtype = read_field(entry, "dtype", read_dtype);
    const Shape shape = read_field(entry, "shape", read_shape);
    if (!entry.find("tensor")) return read_data(entry, dtype, shape);

    if (entry.find("data")) fail(R"(it has both "data" and "tensor")");
    if (!side_) fail(R"(it has a "tensor", but the graph names no "tensor_file")");
    return side_->take(std::string(read_field(entry, "tensor", &Json::string)), dtype, shape);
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
    for (Var& output : apply_node(n, op, inputs, attrs)) {
      // Some operators add their inputs' ranks, so a short chain of them could fill the memory with axes.
      if (output.rank() > max_axes_) require_within(&FileLimits::rank, output.rank(), wiring_.place(n));
      tracer_.name(output) = wiring_.name(slot);
      values_[slot++] = std::move(output);
    }
  }

  // An operator's own errors name the node. Lower-level ones, such as a size that overflows, do not, so this adds it.
  Vars apply_node(std::uint32_t n, const OpDef& op, std::span<const Var> inputs, const Attrs& attrs) const {
    try {
      return op.apply_all(inputs, attrs, wiring_.node(n).outputs);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(wiring_.place(n))) throw;
      fail("{}: {}", wiring_.place(n), error.what());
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

  void read_updates(Json updates) {
    std::map<std::string, Var, std::less<>> parameters;
    for (const Parameter& parameter : tracer_.graph().parameters) parameters[parameter.var.name()] = parameter.var;
    for (const Json::Member update : updates.members()) {
      const auto target = parameters.find(update.key);
      if (target == parameters.end())
        fail("\"{}\" is not a parameter{}", update.key, nearest_key(update.key, parameters));
      within([&] { return text("\"{}\"", update.key); }, [&] { target->second.assign(value(update.value)); });
    }
  }

  Tracer tracer_;
  SideTensors* side_;
  std::int64_t max_axes_;
  Wiring wiring_;
  /// By slot.
  Vars values_;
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
  if (source.starts_with(kOnnxFirstByte))
    fail("this looks like an ONNX model: read it with load_onnx(), or with `spool import`");
  check_node_count(FileBytes(source));
  const JsonDocument document(source, "metadata");
  const Json root = document.root();
  precheck_graph(root);
  std::optional<SideTensors> side;
  if (root.find("tensor_file"))
    side.emplace(open_side_file(std::string(read_field(root, "tensor_file", &Json::string))));

  GraphData graph = Reader(Tracer::Scope::top_level, side ? &*side : nullptr).read(root);
  check_distinct_outputs(graph);
  if (root.find("metadata")) {
    read_field(root, "metadata", &Json::members);
    graph.metadata = root.at("metadata").dump();
  }
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(graph)));
}

}  // namespace spool::detail
