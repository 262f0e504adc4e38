#include "trainer/checkpoint.hpp"

#include <array>

#include "dispatch/parameters.hpp"
#include "format/format.hpp"
#include "format/precheck.hpp"
#include "graph/tracer.hpp"
#include "graph_values.hpp"
#include "json/writing.hpp"
#include "trainer/dataset.hpp"
#include "trainer/structure.hpp"

namespace spool::detail {
namespace {

constexpr std::int64_t kCheckpointVersion = 1;
constexpr const char* kStateStem = "optimizer.";

// In the order of their enumerations.
constexpr std::array kLossNames{"none", "mse", "mae", "huber", "cross-entropy", "binary-cross-entropy", "next-token"};
constexpr std::array kOptimizerNames{"sgd", "adam", "adamw", "rmsprop"};

// The value of a setting that a checkpoint need not name.
std::optional<std::string_view> unwritten_value(std::string_view setting) {
  if (setting == "accumulate" || setting == "class_axis") return "1";
  if (setting == "label_smoothing") return "0";
  return {};
}

std::string json_of_history(const std::vector<EpochRecord>& history) {
  std::string out;
  append_list(out, history, [&](const EpochRecord& record) {
    out += text(R"({{"step": {}, "loss": {})", record.step, json_of(record.loss));
    if (record.validation_loss) out += ", \"validation_loss\": " + json_of(*record.validation_loss);
    out += '}';
  });
  return out;
}

// The value of "loss_sum", and any members that go with it.
std::string json_of_tally(const LossTally& tally) {
  std::string out = json_of(tally.sum);
  if (tally.weighted.empty()) return out;
  append_list(out += ", \"weighted_losses\": ", tally.weighted, [&](const LossTally::Weighted& term) {
    out +=
        text(R"({{"sum": {}, "weight": {}, "rows": {}}})", json_of(term.sum), json_of(term.weight), json_of(term.rows));
  });
  return out;
}

std::string json_of_settings(const Settings& settings) {
  std::vector<std::string> members;
  for (const auto& [name, value] : settings) {
    if (value != unwritten_value(name)) members.push_back(json_of(name) + ": " + json_of(value));
  }
  return '{' + join(members) + '}';
}

// Users may add notes to metadata, so an unknown field is an error only where it may be a missing one, misspelt.
void suspect_misspelling(Json object, std::initializer_list<std::string_view> required) {
  for (const std::string_view key : required) {
    if (object.find(key)) continue;
    for (const Json::Member member : object.members()) {
      const std::string hint = suggestion(member.key, {std::string(key)});
      const bool known = std::find(required.begin(), required.end(), member.key) != required.end();
      if (!known && !hint.empty()) fail("unknown field \"{}\"{}", member.key, hint);
    }
  }
}

EpochRecord read_epoch(Json epoch, std::int64_t number) {
  suspect_misspelling(epoch, {"step", "loss"});
  EpochRecord record{number, read_field(epoch, "step", &Json::integer), read_field(epoch, "loss", &Json::number)};
  if (epoch.find("validation_loss")) record.validation_loss = read_field(epoch, "validation_loss", &Json::number);
  return record;
}

Position read_position(Json record) {
  Position position{read_field(record, "step", &Json::integer),
                    {read_field(record, "loss_sum", &Json::number)},
                    std::string(read_field(record, "data", &Json::string)),
                    std::string(read_field(record, "validation", &Json::string))};
  if (record.find("weighted_losses")) {
    for (const Json term : read_field(record, "weighted_losses", &Json::elements)) {
      position.loss.weighted.push_back(within("\"weighted_losses\"", [&] {
        return LossTally::Weighted{read_field(term, "sum", &Json::number), read_field(term, "weight", &Json::number),
                                   read_field(term, "rows", &Json::number)};
      }));
    }
  }
  if (position.step < 0) fail("\"step\" is {}", position.step);
  for (const Json epoch : read_field(record, "history", &Json::elements)) {
    const std::int64_t number = std::ssize(position.history) + 1;
    position.history.push_back(
        within(text("\"history\": epoch {}", number), [&] { return read_epoch(epoch, number); }));
  }
  return position;
}

void check_settings(Json saved, const Settings& settings) {
  std::vector<std::string> differences;
  for (const auto& setting : settings) {
    const std::optional<std::string_view> usual = unwritten_value(setting.first);
    const std::string_view then =
        usual && saved.is_object() && !saved.find(setting.first)
            ? *usual
            : within("\"settings\"", [&] { return read_field(saved, setting.first, &Json::string); });
    if (then != setting.second)
      differences.push_back(text("{} was {}, and is now {}", setting.first, then, setting.second));
  }
  if (!differences.empty()) fail("it was made with other settings: {}", join(differences, "; "));
}

// If the loss has one element, the option `summed` only affects how it is reported, so it need not match the
// checkpoint's.
bool has_one_element(const GraphData& graph, const std::string& name) {
  const Tensor& type = graph.type(find_value(graph, name, "loss"));
  return is_known(type.shape()) && type.size() == 1;
}

// The prefix of the optimiser's state. The graph's own names must not change, so it is lengthened until it clashes with
// none of them.
std::string state_stem(const GraphData& graph) {
  std::string stem = kStateStem;
  const auto clashes = [&](const Value& value) { return value.name.starts_with(stem); };
  while (std::any_of(graph.values.begin(), graph.values.end(), clashes)) stem.insert(0, "_");
  return stem;
}

// The graph with its frozen parameters as inputs, and their hash.
std::pair<GraphData, std::string> without_frozen(const Checkpoint& checkpoint) {
  std::vector<std::string> names;
  std::vector<Tensor> values;
  for (const auto& [name, parameter] : checkpoint.graph.parameters()) {
    if (checkpoint.changed.contains(name)) continue;
    names.push_back(name);
    values.push_back(parameter.value());
  }
  return {with_parameters_as_inputs(data_of(checkpoint.graph), names), fingerprint(values)};
}

// A checkpoint whose large parameters stay in their file until they are assigned. All of them at once would double the
// memory that the model and its optimiser take.
class SavedState {
 public:
  SavedState(const Checkpoint& checkpoint, const std::filesystem::path& path) {
    constexpr std::uint64_t kMinBytes = 1 << 20;
    const std::map<std::string, Var> own = checkpoint.graph.parameters();
    const std::string stem = state_stem(data_of(checkpoint.graph));
    graph_ = load_graph(path, [&](const std::string& name, const StoredTensor& stored) {
      const bool can_wait =
          checkpoint.graph.device().is_cpu() && stored.array.type->is_native &&
          (own.contains(name) ? own.at(name).dtype() == stored.array.type->dtype : name.starts_with(stem));
      if (!can_wait || stored.bytes.size() < kMinBytes) return stored.read();
      const Tensor mark = zeros({}, stored.array.type->dtype);
      unread_.emplace(elements<void>(mark), std::pair(mark, stored));
      return mark.broadcast_to(stored.array.shape);
    });
  }

  const Graph& graph() const { return *graph_; }

  /// Each value is a parameter of graph(). All that can run out of memory comes before the first write.
  void assign(const std::vector<Assignment>& assignments) const {
    std::vector<Assignment> read;
    std::vector<std::pair<Tensor, ByteStream>> streams;
    for (const auto& [target, value] : assignments) {
      const auto unread = unread_.find(elements<void>(tensor_of(value)));
      if (unread == unread_.end()) {
        read.emplace_back(target, value);
        continue;
      }
      unshare(tensor_of(target));
      streams.emplace_back(tensor_of(target), unread->second.second.bytes.stream());
    }
    assign_all(read);
    for (auto& [target, stream] : streams) {
      mark_written(target);
      stream.read({elements<char>(target), byte_size(target)});
    }
  }

 private:
  std::optional<Graph> graph_;
  /// By the address of the one element that stands for each.
  std::map<const void*, std::pair<Tensor, StoredTensor>> unread_;
};

}  // namespace

Settings settings_of(const TrainOptions& options, const std::string& loss, const std::map<std::string, Var>& trained) {
  std::vector<std::string> names;
  for (const auto& entry : trained) names.push_back(entry.first);
  if (options.freeze_statistics) names.emplace_back("with frozen statistics");
  return {{"loss", loss},
          {"standard_loss", kLossNames.at(static_cast<std::size_t>(options.standard_loss))},
          {"summed", options.summed ? "true" : "false"},
          {"trained", join(names)},
          {"optimizer", kOptimizerNames.at(static_cast<std::size_t>(options.optimizer))},
          {"rate", to_text(options.rate)},
          {"scheduled", options.schedule ? "true" : "false"},
          {"momentum", to_text(options.momentum)},
          {"weight_decay", options.weight_decay ? to_text(*options.weight_decay) : "default"},
          {"clip_norm", to_text(options.clip_norm)},
          {"batch", to_text(options.batch)},
          {"seed", to_text(options.seed)},
          {"accumulate", to_text(options.accumulate)},
          {"class_axis", to_text(options.class_axis)},
          {"label_smoothing", options.label_smoothing == 0 ? "0" : to_text(options.label_smoothing)}};
}

Graph without_checkpoint_record(const Graph& graph) {
  if (data_of(graph).metadata.empty()) return graph;
  const JsonDocument metadata(data_of(graph).metadata, "graph");
  if (!metadata.root().is_object()) return graph;
  const std::optional<Json> record = metadata.root().find("checkpoint"), own = metadata.root().find("graph");
  if (!record || !record->is_object() || !own) return graph;
  if (record->find("frozen"))
    fail("the graph is a checkpoint of adapters, which lacks the frozen weights: give the original model, and resume");

  GraphData model = data_of(graph);
  model.metadata = own->dump() == "{}" ? "" : own->dump();
  // The optimiser's state comes last, and its names share a prefix that none of the model's names has.
  const auto name_of = [&](const Parameter& parameter) -> const std::string& {
    return model.values[parameter.value].name;
  };
  const std::string last = model.parameters.empty() ? "" : name_of(model.parameters.back());
  const std::string stem = last.substr(0, last.rfind('.') + 1);
  if (!stem.ends_with(kStateStem)) return graph;
  while (!model.parameters.empty() && name_of(model.parameters.back()).starts_with(stem)) model.parameters.pop_back();
  prune(model);
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(model)));
}

void Checkpoint::write(const Position& position, const std::filesystem::path& path) const {
  auto [whole, frozen] = omits_frozen ? without_frozen(*this) : std::pair(data_of(graph), std::string());
  const std::string stem = state_stem(whole);
  for (std::size_t i = 0; i < optimizer_state.size(); ++i) {
    const Var& state = optimizer_state[i];
    const auto id = static_cast<ValueId>(whole.values.size());
    whole.values.push_back({stem + to_text(i), make_abstract(state.dtype(), state.shape())});
    whole.parameters.push_back({id, state, id});
  }

  whole.metadata = text(
      R"({{"checkpoint": {{"version": {}, "settings": {}, "data": {}, "validation": {}, "step": {}, "loss_sum": {}, )"
      R"("history": {}{}}}, "graph": {}}})",
      kCheckpointVersion, json_of_settings(settings), json_of(position.data), json_of(position.validation),
      position.step, json_of_tally(position.loss), json_of_history(position.history),
      frozen.empty() ? "" : ", \"frozen\": " + json_of(frozen), whole.metadata.empty() ? "{}" : whole.metadata);
  save(GraphAccess::make(std::make_shared<const GraphData>(std::move(whole))), path);
}

Position Checkpoint::restore(const std::filesystem::path& path) const {
  const SavedState state(*this, path);
  const Graph& file = state.graph();
  const GraphData& saved = data_of(file);
  std::vector<Assignment> assignments;
  Position position = within(text("cannot resume from {}", path.string()), [&] {
    const JsonDocument metadata(saved.metadata.empty() ? "{}" : saved.metadata, "graph");
    const std::optional<Json> record = metadata.root().find("checkpoint");
    if (!record || !record->is_object()) fail("it is a graph, but not a checkpoint");
    suspect_misspelling(*record, {"version", "settings", "data", "validation", "step", "loss_sum", "history"});
    check_version(*record, "the checkpoint", kCheckpointVersion);
    const std::string& loss = settings.at("loss");
    const bool is_partial = record->find("frozen").has_value();
    const auto [own, frozen] = is_partial ? without_frozen(*this) : std::pair(data_of(graph), std::string());
    if (training_structure(saved, loss) != training_structure(own, loss)) {
      fail("it was made with another graph{}",
           is_partial ? ", or other adapters" : ". To go on with that one, give a copy of the checkpoint as the graph");
    }
    if (is_partial && read_field(*record, "frozen", &Json::string) != frozen)
      fail("it holds only what was trained, and the frozen weights are not those that it was made with");
    Vars targets;
    for (const Parameter& parameter : own.parameters) targets.push_back(parameter.var);
    targets.insert(targets.end(), optimizer_state.begin(), optimizer_state.end());
    Settings compared = settings;
    if (has_one_element(own, loss)) compared.erase("summed");
    check_settings(record->at("settings"), compared);
    if (saved.parameters.size() != targets.size()) {
      fail("it has {} parameters with the optimiser's, and not {}", saved.parameters.size(), targets.size());
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Var value = i < own.parameters.size() ? file.parameter(own.values[own.parameters[i].value].name)
                                                  : saved.parameters[i].var;
      assignments.emplace_back(targets[i], value);
      if (value.dtype() == targets[i].dtype() && value.shape() == targets[i].shape()) continue;
      fail("it was made with another graph: \"{}\" was {}{}, and is now {}{}", value.name(), value.dtype(),
           value.shape(), targets[i].dtype(), targets[i].shape());
    }
    Position read = read_position(*record);
    const bool summed = settings.at("summed") == "true";
    if ((read_field(record->at("settings"), "summed", &Json::string) == "true") != summed) {
      // `summed` has changed, so the epoch's total is rescaled. Every batch so far was full, and its loss was counted
      // either once for each row or just once.
      const double batch =
          static_cast<double>(std::stoll(settings.at("batch")) * std::stoll(settings.at("accumulate")));
      read.loss.sum *= summed ? 1 / batch : batch;
    }
    return read;
  });
  state.assign(assignments);
  return position;
}

}  // namespace spool::detail
