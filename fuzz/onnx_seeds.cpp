#include <nlohmann/json.hpp>

#include "onnx/models.hpp"
#include "scratch.hpp"
#include "seeds.hpp"

namespace spool::fuzz {
namespace {

namespace proto = testing::proto;
using Description = nlohmann::json;

proto::Bytes attribute_for(const std::string& name, const Description& value) {
  if (value.is_number_integer()) return proto::integer(name, value);
  if (value.is_string()) return proto::field(1, name) + proto::field(20, 3) + proto::field(4, value.get<std::string>());
  if (value.is_number()) {
    proto::Bytes bytes = proto::field(1, name) + proto::field(20, 1);
    protozero::pbf_writer(bytes).add_float(2, value);
    return bytes;
  }
  if (value[0].is_string())
    return proto::field(1, name) + proto::field(20, 8) + proto::fields(9, value.get<proto::Strings>());
  const std::vector<std::int64_t> integers = value;
  return proto::list(name, {integers.begin(), integers.end()});
}

proto::Bytes initializer_for(const std::string& name, const Description& value) {
  Shape shape, integers;
  std::vector<float> floats;
  for (const Description* list = &value; list->is_array(); list = &list->front()) shape.push_back(std::ssize(*list));
  for (const Description& x : value.flatten())
    x.is_number_integer() ? integers.push_back(x.get<std::int64_t>()) : floats.push_back(x);
  return floats.empty() ? proto::integers(name, shape, integers) : proto::floats(name, shape, floats);
}

// seeds/onnx_nodes.json describes its own rows.
proto::Bytes model_of_one_node(const Description& row) {
  proto::Strings operands, inputs, initializers, outputs, attributes;
  for (const Description& operand : row[3]) {
    const std::string& name = operands.emplace_back(operand.is_null() ? "" : "x" + std::to_string(operands.size()));
    if (operand.is_string()) {
      std::vector<Size> shape;
      for (const char size : operand.get<std::string>()) shape.push_back(size == 'n' ? Size("n2") : Size(size - '0'));
      inputs.push_back(proto::input(name, shape));
    } else if (operand.is_array() && operand[0].is_boolean()) {
      inputs.push_back(proto::input(name, {operand.size()}, proto::kBool));
    } else if (!operand.is_null()) {
      initializers.push_back(initializer_for(name, operand));
    }
  }
  while (outputs.size() < row[2].get<std::size_t>()) outputs.push_back("y" + std::to_string(outputs.size()));
  for (const auto& item : row[4].items()) attributes.push_back(attribute_for(item.key(), item.value()));
  const proto::Bytes only = proto::node(row[0], operands, outputs, attributes);
  return proto::model(proto::graph(inputs, {only}, outputs, initializers), row[1]);
}

// What neither export nor a single node gives: functions, half precision, external data and a loop.
Seeds composite_models() {
  using namespace proto;
  const Bytes call = local(node("Join", {"x"}, {"y"}, {integer("along", 0)}));
  const Bytes join = function("Join", {"a"}, {node("Concat", {"a", "a"}, {"b"}, {reference("axis", "along")})}, {"b"});
  const Bytes body = graph({input("i", {}, kInt64), input("go", {}, kBool), input("s", {2})},
                           {node("Add", {"s", "x"}, {"t"}), node("Neg", {"t"}, {"u"})}, {"go", "t", "u"});
  const Bytes loop = node("Loop", {"trips", "", "x"}, {"y", "z"}, {subgraph("body", body)});
  const Bytes external = fields(13, Strings{entry("location", "weights"), entry("offset", "4"), entry("length", "8")});
  return {model(graph({input("x", {2})}, {call}, {"y"})) + field(8, field(1, "local") + field(2, 1)) + join,
          model(graph({input("x", {2})}, {loop}, {"y", "z"}, {integers("trips", {}, {3})})),
          scaling(header("w", kHalf, {2}) + field(9, "four")),
          scaling(header("w", kFloat, {2}) + external + field(14, 1)) + field(14, entry("author", "the seeds"))};
}

}  // namespace

Seeds onnx_seeds() {
  Seeds seeds = composite_models();
  for (const Description& row : Description::parse(project_file("fuzz/seeds/onnx_nodes.json"), nullptr, true, true))
    seeds.push_back(model_of_one_node(row));
  for (const Graph& graph : table_graphs()) {
    try {
      // Long ones are slow, and have nothing that the short ones lack.
      if (std::string bytes = to_onnx(graph); bytes.size() < 2500) seeds.push_back(std::move(bytes));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): not every operator has an ONNX form
    }
  }
  return seeds;
}

}  // namespace spool::fuzz
