#include <spool/ops/index.hpp>
#include <spool/ops/random.hpp>

#include "import/rule.hpp"
#include "import/scope.hpp"

namespace spool::detail::onnx {

OnnxNode::OnnxNode(const NodeProto& proto, Vars inputs, Scope& scope)
    : proto_(proto), inputs_(std::move(inputs)), scope_(scope) {}

std::int64_t OnnxNode::opset() const { return scope_.opset(); }

std::string_view OnnxNode::producer() const { return scope_.import().producer(); }

const Var& OnnxNode::operator[](std::size_t i) const {
  if (!has_input(i)) fail("input {} is missing", i);
  return inputs_[i];
}

Vars OnnxNode::from(std::size_t first) const {
  Vars rest;
  for (std::size_t i = first; i < size(); ++i) rest.push_back((*this)[i]);
  return rest;
}

Var OnnxNode::statistic(std::size_t i) const { return scope_.import().frozen((*this)[i]); }

bool OnnxNode::is_running_statistic(std::size_t i) const { return scope_.import().is_statistic((*this)[i]); }

bool OnnxNode::is_read(std::size_t j) const { return has_output(j) && scope_.import().is_read(proto_, j); }

Var OnnxNode::key() {
  // Dropout's seed is an integer, and those of the other operators are floats.
  std::optional<double> seed;
  if (has("seed")) seed = op() == "Dropout" ? static_cast<double>(integer("seed")) : number("seed");
  const Var state = scope_.import().add_key(seed);
  const Var keys = split_key(state);
  state.assign(keys[0]);
  return example_key(keys[1]);
}

Var OnnxNode::literal(std::size_t i) const {
  return scope_.import().is_trained_everywhere((*this)[i]) ? (*this)[i] : statistic(i);
}

std::optional<Tensor> OnnxNode::known(std::size_t i) const {
  const Tensor& tensor = tensor_of((*this)[i]);
  if (is_abstract(tensor) || scope_.import().is_trained_everywhere((*this)[i])) return std::nullopt;
  return tensor.contiguous();
}

Tensor OnnxNode::constant(std::size_t i, std::string_view name) const {
  std::optional<Tensor> tensor = known(i);
  if (!tensor) fail("the input \"{}\" is supported only as a constant", name);
  return std::move(*tensor);
}

const AttributeProto* OnnxNode::find(std::string_view name) const {
  for (const AttributeProto& attribute : proto_.attributes) {
    if (attribute.name == name) return scope_.resolved(attribute);
  }
  return nullptr;
}

const AttributeProto* OnnxNode::read(std::string_view name, AttributeType type, bool required) {
  const AttributeProto* attribute = find(name);
  if (!attribute) {
    if (required) fail("the attribute \"{}\" is missing", name);
    return nullptr;
  }
  const bool empty =
      (type == AttributeType::tensor && !attribute->tensor) || (type == AttributeType::graph && !attribute->graph);
  if (attribute->type != type || empty) fail("the attribute \"{}\" has the wrong type", name);
  ignore(name);
  return attribute;
}

std::int64_t OnnxNode::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  const AttributeProto* attribute = read(name, AttributeType::integer, !fallback);
  return attribute ? attribute->integer : *fallback;
}

double OnnxNode::number(std::string_view name, std::optional<double> fallback) {
  const AttributeProto* attribute = read(name, AttributeType::number, !fallback);
  return attribute ? attribute->number : *fallback;
}

std::string OnnxNode::text(std::string_view name, std::optional<std::string_view> fallback) {
  const AttributeProto* attribute = read(name, AttributeType::text, !fallback);
  return std::string(attribute ? attribute->text : *fallback);
}

Shape OnnxNode::integers(std::string_view name, const std::optional<Shape>& fallback) {
  const AttributeProto* attribute = read(name, AttributeType::integers, !fallback);
  return attribute ? Shape(attribute->integers.begin(), attribute->integers.end()) : *fallback;
}

std::vector<double> OnnxNode::numbers(std::string_view name) {
  const AttributeProto* attribute = read(name, AttributeType::numbers, false);
  return attribute ? attribute->numbers : std::vector<double>();
}

std::vector<std::string> OnnxNode::texts(std::string_view name) {
  const AttributeProto* attribute = read(name, AttributeType::texts, false);
  if (!attribute) return {};
  return {attribute->texts.begin(), attribute->texts.end()};
}

Tensor OnnxNode::tensor(std::string_view name) {
  return scope_.import().tensor(*read(name, AttributeType::tensor, true)->tensor);
}

DType OnnxNode::dtype(std::string_view name, std::optional<DType> fallback) {
  const AttributeProto* attribute = read(name, AttributeType::integer, !fallback);
  return attribute ? scope_.import().dtype(static_cast<DataType>(attribute->integer)) : *fallback;
}

Function OnnxNode::graph(std::string_view name) {
  return [&scope = scope_, &graph = *read(name, AttributeType::graph, true)->graph](const Vars& arguments) {
    return scope.apply_subgraph(graph, arguments);
  };
}

std::int64_t OnnxNode::resolve(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

void OnnxNode::note_sizes(const Shape& shape) const { scope_.import().sizes().insert(shape.begin(), shape.end()); }

bool OnnxNode::is_size(Dim symbol) const { return scope_.import().sizes().contains(symbol); }

void OnnxNode::notice(const std::string& what) const { scope_.import().notice(what); }

void OnnxNode::note_training_mode() const {
  notice("the model is in training mode: its dropout and batch norm will be so only while it is trained");
}

void OnnxNode::check_attributes() const {
  for (const AttributeProto& attribute : proto_.attributes) {
    if (scope_.resolved(attribute) && std::find(read_.begin(), read_.end(), attribute.name) == read_.end())
      fail("the attribute \"{}\" is not supported", attribute.name);
  }
}

const std::map<std::string_view, Rule>& import_rules() {
  static const std::map<std::string_view, Rule> rules = [] {
    std::map<std::string_view, Rule> all;
    for (const auto family : {elementwise_rules, reduction_rules, shape_rules, indexing_rules, signal_rules,
                              network_rules, quantized_rules, random_rules, window_rules, norm_rules, attention_rules,
                              grid_rules, resampling_rules, recurrent_rules, control_rules, mapped_rules}) {
      for (const Rule& rule : family()) all.emplace(rule.op, rule);
    }
    return all;
  }();
  return rules;
}

}  // namespace spool::detail::onnx
