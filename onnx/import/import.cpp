#include "import/import.hpp"

#include <bit>
#include <spool/ops/pointwise.hpp>

#include "dispatch/parameters.hpp"
#include "graph/imported_names.hpp"
#include "import/expansion.hpp"
#include "proto/tensors.hpp"
#include "tensors/raw_array.hpp"
#include "text/error_context.hpp"

namespace spool::detail::onnx {
namespace {

constexpr std::size_t kMaxPlacesListed = 20;

// An Error would only refuse one node, and the import would go on.
template <class Check>
void abort_on_error(const Check& check) {
  try {
    check();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw TooLarge{error.what()};
  }
}

}  // namespace

Import::Import(const ModelProto& model, std::optional<std::filesystem::path> file, const OnnxOptions& options)
    : files_(std::move(file), options.external_data),
      options_(options),
      producer_(model.producer),
      provenance_(model),
      has_half_weights_(std::any_of(model.graph.initializers.begin(), model.graph.initializers.end(),
                                    [](const TensorProto& weights) { return is_half(weights.type); })),
      memory_(model.memory) {
  for (const FunctionProto& function : model.functions) {
    if (!functions_.try_emplace({function.domain, function.name, function.overload}, &function).second)
      fail("the function \"{}\" is defined twice", function.name);
  }
  check_expansion(model.graph, *this);
  check_initializers(model.graph);
  const Dataflow flow(model.graph, [&](const NodeProto& node) { return function_for(node); });
  weights_.emplace(model, provenance_, flow);
  read_outputs_ = find_read_outputs(flow);
  for (const auto* values : {&model.graph.inputs, &model.graph.outputs, &model.graph.values}) {
    for (const ValueProto& value : *values) {
      if (!value.shape) continue;
      for (const ValueProto::Dimension& dimension : *value.shape) size_names_.emplace(dimension.name);
    }
  }
  if (provenance_.skipped_any)
    notice("some nodes were changed after spool exported them, and have the derivatives of their ONNX operators");
}

std::string Import::unused_size_name(std::string stem) {
  while (!size_names_.insert(stem).second) stem += '_';
  return stem;
}

// Refuses a model that is too large or cut short before any weights are read. Unsupported types are skipped here, to be
// reported together with the unsupported nodes.
void Import::check_initializers(const GraphProto& graph) {
  MemoryBudget ahead = memory_;
  for (const TensorProto& proto : graph.initializers) {
    if (!is_supported(proto.type)) continue;
    within([&] { return text("initializer \"{}\"", proto.name); },
           [&] { ahead.add(checked_memory(proto, files_, halves())); });
  }
}

const FunctionProto* Import::function_for(const NodeProto& node) const {
  const auto entry = functions_.find({node.domain, node.op, node.overload});
  return entry == functions_.end() ? nullptr : entry->second;
}

DType Import::dtype(DataType type) const {
  if (is_half(type) && !has_half_weights_ && halves() == NarrowTypes::widen)
    fail("the type {} is supported only for a model's weights", type_name(type));
  return dtype_for(type, halves());
}

Tensor Import::tensor(const TensorProto& proto) {
  if (is_half(proto.type) && halves() == NarrowTypes::widen && options_.half_weights == NarrowTypes::widen)
    notice(text("{} is widened to float32", type_name(proto.type)));
  const std::uint64_t bytes = checked_memory(proto, files_, halves());
  abort_on_error([&] { memory_.add(bytes); });
  return read_tensor(proto, files_, halves());
}

Var Import::read_initializer(const TensorProto& proto) {
  const Tensor elements = tensor(proto);
  const Role role = weights_->role_of(proto, elements);
  if (role == Role::constant) return elements;
  const DType stored = dtype_for(proto.type, NarrowTypes::keep);
  const bool is_weight = role == Role::weight || role == Role::recorded_weight;
  const bool stays_narrow = options_.half_weights == NarrowTypes::keep && is_weight && elements.rank() >= 2;
  Var value = parameter_owning(stays_narrow && stored != elements.dtype() ? elements.cast(stored) : elements,
                               std::string(proto.name));
  if (value.dtype() != stored) cell_of(value)->stored_as = stored;
  cell_of(value)->undecided = role == Role::undecided;
  if (role != Role::weight) (role == Role::statistic ? statistics_ : trained_everywhere_).insert(cell_of(value));
  return value;
}

Var Import::initializer(const TensorProto& proto) {
  Var& value = initializers_[&proto];
  if (!value.defined()) value = read_initializer(proto);
  const DType dtype = dtype_for(proto.type, halves());
  return value.dtype() == dtype ? value : cast(value, dtype);
}

Var Import::add_key(std::optional<double> seed) {
  const std::int64_t number = keys_++;
  return parameter_owning(scalar(seed ? std::bit_cast<std::int64_t>(*seed) : -1 - number),
                          text("{}{}", kOwnKeyPrefix, number));
}

Var Import::frozen(const Var& value) {
  if (!cell_of(value)) return value;
  Var& constant = frozen_[cell_of(value)];
  if (!constant.defined()) constant = tracer_.add_constant(value.name(), tensor_of(value).clone());
  return constant;
}

void Import::notice(const std::string& what) {
  if (notices_.insert(what).second && options_.on_notice) {
    const EagerScope eager;
    options_.on_notice(what);
  }
}

void Import::refuse(std::string_view what, const std::string& place, const std::string& reason) {
  Places& places = refusals_[{std::string(what), reason}];
  if (places.all.insert(place).second && places.listed.size() < kMaxPlacesListed) places.listed.push_back(place);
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
  abort_on_error([&] { require_within(&FileLimits::nodes, ++nodes_, "the model"); });
}

void Import::check_depth(std::int64_t scopes) {
  abort_on_error([&] { require_within(&FileLimits::nesting, scopes * kLevelsInScope, "the model"); });
}

}  // namespace spool::detail::onnx
