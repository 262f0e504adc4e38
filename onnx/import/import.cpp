#include "import/import.hpp"

#include "proto/tensors.hpp"

namespace spool::detail::onnx {
namespace {

constexpr std::size_t kMostImportedNodes = 2'000'000;
constexpr std::size_t kMostPlacesListed = 20;

}  // namespace

Import::Import(const ModelProto& model, std::optional<std::filesystem::path> file, const OnnxOptions& options)
    : file_(std::move(file)),
      options_(options),
      weights_(model),
      has_half_weights_(std::any_of(model.graph.initializers.begin(), model.graph.initializers.end(),
                                    [](const TensorProto& weights) { return is_half(weights.type); })) {
  for (const FunctionProto& function : model.functions) {
    if (!functions_.try_emplace({function.domain, function.name, function.overload}, &function).second)
      fail("the function \"{}\" is defined twice", function.name);
  }
}

const FunctionProto* Import::function_for(const NodeProto& node) const {
  const auto entry = functions_.find({node.domain, node.op, node.overload});
  return entry == functions_.end() ? nullptr : entry->second;
}

DType Import::dtype(DataType type) const {
  if (is_half(type) && !has_half_weights_) fail("the type {} is supported only for a model's weights", type_name(type));
  return dtype_for(type);
}

Tensor Import::tensor(const TensorProto& proto) {
  if (is_half(proto.type)) notice(text("{} is widened to float32", type_name(proto.type)));
  return read_tensor(proto, file_, options_.external_data);
}

Var Import::initializer(const TensorProto& proto) {
  Var& value = initializers_[&proto];
  if (value.defined()) return value;
  const Tensor elements = tensor(proto);
  return value =
             weights_.is_weight(proto.name, elements) ? parameter(elements, std::string(proto.name)) : Var(elements);
}

Var Import::frozen(const Var& value) {
  if (!cell_of(value)) return value;
  Var& constant = frozen_[cell_of(value)];
  if (!constant.defined()) constant = tracer_.add_constant(value.name(), tensor_of(value).clone());
  return constant;
}

void Import::notice(const std::string& what) {
  if (notices_.insert(what).second && options_.on_notice) {
    const Eagerly apart_from_the_import;
    options_.on_notice(what);
  }
}

void Import::refuse(std::string_view what, const std::string& place, const std::string& reason) {
  Places& places = refusals_[{std::string(what), reason}];
  if (places.all.insert(place).second && places.listed.size() < kMostPlacesListed) places.listed.push_back(place);
}

void Import::check() const {
  std::string lines;
  for (const auto& [kind, places] : refusals_) {
    const std::size_t more = places.all.size() - places.listed.size();
    lines += text("\n  {} {}{}: {}", kind.first, join(places.listed), more > 0 ? text(" and {} more", more) : "",
                  kind.second);
  }
  if (!lines.empty()) fail("cannot import the model:{}", lines);
}

void Import::count_node() {
  if (++nodes_ > kMostImportedNodes) throw TooLarge{text("it expands to more than {} nodes", kMostImportedNodes)};
}

}  // namespace spool::detail::onnx
