// An adapted graph is the base graph traced again. A product with an adapted matrix, or a lookup in it, stays as it is
// and gains a term of low rank, so the matrix is never copied. Any other use reads the sum of the two.
#include <cmath>
#include <spool/adapters.hpp>
#include <spool/data.hpp>
#include <spool/ops.hpp>
#include <spool/tape.hpp>

#include "core/builtins.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/parameters.hpp"
#include "graph/imported_names.hpp"
#include "graph/replay.hpp"
#include "graph_values.hpp"
#include "mix_bits.hpp"
#include "modes/retrace.hpp"
#include "text/error_context.hpp"
#include "weight_views.hpp"

namespace spool {
namespace detail {

struct Adapter {
  Var matrix;
  Var a;
  Var b;
  /// Whether the matrix is [inputs, outputs].
  bool inputs_first;
  double scale;

  /// Two factors whose product, times `scale`, is the change to the matrix, or to its transpose.
  std::pair<Var, Var> factors(bool transposed) const {
    return inputs_first != transposed ? std::pair(transpose(a), transpose(b)) : std::pair(b, a);
  }
  Var change() const {
    const auto [left, right] = factors(/*transposed=*/false);
    return matmul(scale * left, right);
  }
};

struct LoraState {
  /// By the name of the matrix.
  std::map<std::string, Adapter> adapters;
  std::map<std::string, Var> trained_in_full;
  std::optional<Graph> graph;
  double alpha = 0;

  std::map<std::string, Var> factors() const {
    std::map<std::string, Var> by_name;
    for (const auto& entry : adapters) {
      for (const Var& factor : {entry.second.a, entry.second.b}) by_name[factor.name()] = factor;
    }
    return by_name;
  }
};

namespace {

// Whether this input is a statistic that an imported batch norm updates once it is in training mode.
bool is_tracked_statistic(const Node& node, std::size_t input) {
  return input >= 3 && node.attrs.find("track_running_stats") != nullptr;
}

// For each matrix that is multiplied or looked up in: whether its first such use has the inputs along its first axis.
std::map<ValueId, bool> input_axes(const GraphData& graph) {
  std::map<ValueId, bool> inputs_first;
  for (const MatrixUse& use : matrix_uses(graph)) inputs_first.try_emplace(use.parameter, use.inputs_first);
  return inputs_first;
}

DType value_type(const Var& matrix) { return is_narrow(matrix.dtype()) ? float32 : matrix.dtype(); }

Adapter make_adapter(const std::string& name, const Var& matrix, bool inputs_first, const LoraOptions& options,
                     double alpha) {
  const Dim inputs = matrix.shape()[inputs_first ? 0 : 1], outputs = matrix.shape()[inputs_first ? 1 : 0];
  std::uint64_t key = mix_bits(options.seed);
  for (const char letter : name) key = mix_bits(key ^ static_cast<unsigned char>(letter));
  const Var uniform = random_uniform(scalar(static_cast<std::int64_t>(key)), Shape{options.rank, inputs});
  const DType dtype = value_type(matrix);
  const Var a = cast((2 * uniform - 1) / std::sqrt(static_cast<double>(inputs)), dtype);

  constexpr std::string_view kEnding = ".weight";
  const std::string_view own = own_name(name);
  const std::string stem(own.substr(0, own.size() - (own.ends_with(kEnding) ? kEnding.size() : 0)));
  return {matrix, parameter(a.to(matrix.device()), stem + ".lora_A.weight"),
          parameter(zeros({outputs, options.rank}, dtype).to(matrix.device()), stem + ".lora_B.weight"), inputs_first,
          alpha / static_cast<double>(options.rank)};
}

bool widens_input(const Node& node, std::size_t input) {
  return input == 0 ? is_builtin<"NarrowGather">(*node.op) : input == 1 && is_builtin<"NarrowMatMul">(*node.op);
}

// The NodeRule that adds the adapters, and freezes the rest.
class AdapterRule {
 public:
  AdapterRule(const GraphData& graph, const LoraState& lora) : views_(weight_views(graph)) {
    for (const Parameter& parameter : graph.parameters) {
      const std::string& name = graph.values[parameter.value].name;
      const Var& own = parameter.var;
      if (is_float(own.dtype()) && parameter.update == parameter.value && !lora.trained_in_full.contains(name))
        frozen_[parameter.value] = {};
      const auto found = lora.adapters.find(name);
      if (found == lora.adapters.end()) continue;
      const Var& matrix = found->second.matrix;
      if (value_type(own) != value_type(matrix) || own.shape() != matrix.shape()) {
        fail("\"{}\" is {}{}, but its adapter is for {}{}", name, own.dtype(), own.shape(), matrix.dtype(),
             matrix.shape());
      }
      adapters_[parameter.value] = &found->second;
    }
    if (adapters_.empty()) fail("the graph has none of the adapted matrices");
    std::erase_if(views_, [&](const auto& view) { return !adapters_.contains(view.second.parameter); });
  }

  Vars operator()(const Node& node, const Call& call, const Vars&) {
    // These hold the matrices without their adapters.
    Vars inputs = call.from(0);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto frozen = frozen_.find(node.inputs[i]);
      if (frozen == frozen_.end() || is_tracked_statistic(node, i)) continue;
      if (!frozen->second.defined()) frozen->second = stop_gradient(inputs[i]);
      inputs[i] = frozen->second;
    }
    if (views_.contains(node.first_output)) return call.with_inputs(inputs);

    const bool multiplies = multiplies_matrices(node);
    std::optional<std::size_t> apart;
    for (std::size_t i = inputs.size(); i-- > 0;) {
      if (!views_.contains(node.inputs[i]) || call.op.shape_only.has(i)) continue;
      if (!apart && (multiplies || looks_up_rows(node)) && (is_float(inputs[i].dtype()) || widens_input(node, i))) {
        apart = i;
      } else {
        call.require(is_float(inputs[i].dtype()), "it reads an adapted matrix as {}, to which nothing can be added",
                     inputs[i].dtype());
        inputs[i] = whole(views_.at(node.inputs[i]), inputs[i]);
      }
    }
    if (!apart) return call.with_inputs(inputs);

    const WeightView& view = views_.at(node.inputs[*apart]);
    const Adapter& adapter = *adapters_.at(view.parameter);
    const auto [left, right] = adapter.factors(view.transposed);
    const Var base = call.with_inputs(inputs)[0];
    if (multiplies && *apart == 0) {
      return {base + matmul(left, adapter.scale * matmul(right, inputs[1]))};
    }
    const Var narrow =
        multiplies ? matmul(inputs[0], left) : op<"Gather">({left, inputs[1]}, call.attrs.without("block_size"));
    return {base + matmul(adapter.scale * narrow, right)};
  }

 private:
  Var whole(const WeightView& view, const Var& value) {
    Var& sum = sums_[view.parameter];
    if (!sum.defined()) sum = (view.transposed ? transpose(value) : value) + adapters_.at(view.parameter)->change();
    return view.transposed ? transpose(sum) : sum;
  }

  std::map<ValueId, WeightView> views_;
  std::map<ValueId, const Adapter*> adapters_;
  /// Each is made when it is first read.
  std::map<ValueId, Var> frozen_, sums_;
};

Graph adapted(const Graph& base, const LoraState& lora) {
  const std::map<std::string, Var> own = base.parameters();
  for (const auto& [name, factor] : lora.factors()) {
    const auto same = own.find(name);
    if (same != own.end() && cell_of(same->second) == cell_of(factor)) return base;
    if (same != own.end()) fail("the graph already has a parameter \"{}\": merge its adapters first", name);
  }
  AdapterRule rule(data_of(base), lora);
  return GraphAccess::make(std::make_shared<const GraphData>(retrace(data_of(base), std::ref(rule))));
}

LoraState make_lora(const Graph& base, const LoraOptions& options) {
  if (options.rank < 1) fail("the rank must be at least 1, but is {}", options.rank);
  if (options.alpha && !(std::isfinite(*options.alpha) && *options.alpha > 0))
    fail("alpha must be finite and above 0, but is {}", *options.alpha);
  if (options.matrices.empty()) fail("no matrices are named");

  const GraphData& graph = data_of(base);
  const std::vector<std::string> names = parameter_names(graph);
  const std::map<ValueId, bool> inputs_first = input_axes(graph);
  const EagerScope apart_from_the_caller;
  LoraState lora{.alpha = options.alpha.value_or(static_cast<double>(options.rank))};
  const std::set<std::string> in_full = matching(options.train, names);
  for (const Parameter& parameter : graph.parameters) {
    const std::string& name = graph.values[parameter.value].name;
    if (in_full.contains(name) && is_float(parameter.var.dtype()) && parameter.update == parameter.value)
      lora.trained_in_full[name] = parameter.var;
  }
  for (const std::string& pattern : options.matrices) {
    const std::set<std::string> chosen = matching({pattern}, names);
    bool has_matrix = false;
    for (const Parameter& parameter : graph.parameters) {
      const std::string& name = graph.values[parameter.value].name;
      const Var& matrix = parameter.var;
      if (!chosen.contains(name) || !is_float(value_type(matrix)) || matrix.rank() != 2) continue;
      if (parameter.update != parameter.value) fail("cannot adapt \"{}\": the graph updates it by itself", name);
      has_matrix = true;
      if (lora.trained_in_full.contains(name)) continue;
      const bool first = !inputs_first.contains(parameter.value) || inputs_first.at(parameter.value);
      lora.adapters.try_emplace(name, make_adapter(name, matrix, first, options, lora.alpha));
    }
    if (!has_matrix) fail("\"{}\" names no float matrix: only parameters with two axes get adapters", pattern);
  }
  if (lora.adapters.empty()) fail("every matrix that is named trains in full");
  if (lora.factors().size() != 2 * lora.adapters.size())
    fail("two matrices differ only in the ending \".weight\", so their adapters would have the same names");
  lora.graph = adapted(base, lora);
  return lora;
}

}  // namespace
}  // namespace detail

using namespace detail;

Vars call_with(const Graph& graph, const std::map<std::string, Var>& values, const Vars& arguments) {
  check_arguments(data_of(graph), arguments);
  std::vector<std::string> names;
  Vars given = arguments;
  for (const auto& [name, value] : values) {
    const Var own = graph.parameter(name);
    if (value.dtype() != own.dtype() || !may_equal(dims(value), own.shape())) {
      fail("the value for parameter \"{}\" must be {}, but is {}", name, describe(own.dtype(), own.shape()),
           describe(value.dtype(), dims(value)));
    }
    names.push_back(name);
    given.push_back(value);
  }
  return GraphAccess::make(std::make_shared<const GraphData>(with_parameters_as_inputs(data_of(graph), names)))(given);
}

Lora::Lora(const Graph& base, const LoraOptions& options)
    : state_(std::make_shared<const LoraState>(within("LoRA", [&] { return make_lora(base, options); }))) {}

const Graph& Lora::graph() const { return *state_->graph; }

Graph Lora::adapt(const Graph& other) const {
  return within("LoRA", [&] { return adapted(other, *state_); });
}

std::map<std::string, Var> Lora::parameters() const {
  std::map<std::string, Var> trained = state_->factors();
  trained.insert(state_->trained_in_full.begin(), state_->trained_in_full.end());
  return trained;
}

double Lora::alpha() const { return state_->alpha; }

void Lora::save(const std::filesystem::path& path) const {
  NamedTensors tensors{alpha_record(*this)};
  for (const auto& entry : parameters()) tensors[entry.first] = entry.second.value();
  const GraphData& data = data_of(graph());
  std::vector<bool> is_statistic(data.values.size());
  for (const Node& node : data.nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_tracked_statistic(node, i)) is_statistic[node.inputs[i]] = true;
    }
  }
  for (const Parameter& parameter : data.parameters) {
    if (is_statistic[parameter.value] || (parameter.update != parameter.value && is_float(parameter.var.dtype())))
      tensors[data.values[parameter.value].name] = parameter.var.value();
  }
  save_tensors(in_own_layout(tensors), path);
}

void Lora::load(const std::filesystem::path& path) const {
  NamedTensors tensors = load_tensors(path);
  within(path.string(), [&] {
    const auto record = tensors.extract(alpha_record(*this).first);
    for (const auto& entry : parameters()) {
      const auto own = tensors.find(std::string(own_name(entry.first)));
      if (!tensors.contains(entry.first) && own != tensors.end() && own->second.rank() == 2) {
        tensors[entry.first] = own->second.transposed({1, 0});
        tensors.erase(own);
      }
      if (!tensors.contains(entry.first)) fail("there is no tensor \"{}\"", entry.first);
    }
    std::vector<Assignment> assignments;
    for (const auto& [name, value] : tensors) assignments.emplace_back(graph().parameter(name), value);
    if (record && record.mapped().item() != alpha())
      fail("the adapters were trained with an alpha of {}, but this one is {}", record.mapped().item(), alpha());
    assign_all(assignments);
  });
}

// One matrix at a time, so that this takes little memory, and graph() computes the same if that runs out.
void Lora::merge() const {
  for (const auto& [name, adapter] : state_->adapters) {
    if (is_float(adapter.matrix.dtype())) continue;
    fail(
        "LoRA: cannot merge into \"{}\", which is {}: load the adapters into a Lora of the float32 graph, merge those, "
        "and quantise again",
        name, adapter.matrix.dtype());
  }
  const NoGrad no_grad;
  for (const auto& entry : state_->adapters) {
    const Adapter& adapter = entry.second;
    const Assignment both[] = {{adapter.matrix, adapter.matrix + adapter.change()}, {adapter.b, zeros_like(adapter.b)}};
    assign_all(both);
  }
}

}  // namespace spool
