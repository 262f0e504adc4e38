#include "trainer/checkpoint.hpp"

#include <array>

#include "dispatch/parameters.hpp"
#include "format/format.hpp"
#include "format/precheck.hpp"
#include "graph/tracer.hpp"
#include "graph_values.hpp"
#include "json/writing.hpp"
#include "trainer/structure.hpp"

namespace spool::detail {
namespace {

constexpr std::int64_t kCheckpointVersion = 1;
constexpr const char* kStateStem = "optimizer.";

// In the order of their enumerations.
constexpr std::array kLossNames{"none", "mse", "mae", "huber", "cross-entropy", "binary-cross-entropy"};
constexpr std::array kOptimizerNames{"sgd", "adam", "adamw", "rmsprop"};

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
  for (const auto& setting : settings) members.push_back(json_of(setting.first) + ": " + json_of(setting.second));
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
    const std::string_view then =
        within("\"settings\"", [&] { return read_field(saved, setting.first, &Json::string); });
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

}  // namespace

Settings settings_of(const TrainOptions& options, const std::string& loss, const std::map<std::string, Var>& trained) {
  std::vector<std::string> names;
  for (const auto& entry : trained) names.push_back(entry.first);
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
          {"seed", to_text(options.seed)}};
}

Graph without_checkpoint_record(const Graph& graph) {
  if (data_of(graph).metadata.empty()) return graph;
  const JsonDocument metadata(data_of(graph).metadata, "graph");
  if (!metadata.root().is_object()) return graph;
  const std::optional<Json> record = metadata.root().find("checkpoint"), own = metadata.root().find("graph");
  if (!record || !record->is_object() || !own) return graph;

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
  GraphData whole = data_of(graph);
  for (std::size_t i = 0; i < optimizer_state.size(); ++i) {
    const Var& state = optimizer_state[i];
    const auto id = static_cast<ValueId>(whole.values.size());
    whole.values.push_back({{}, make_abstract(state.dtype(), state.shape())});
    whole.parameters.push_back({id, state, id});
  }
  // The graph's own names must not change, so the prefix is lengthened until it clashes with none of them.
  std::string stem = kStateStem;
  const auto clashes = [&](const Value& value) { return value.name.starts_with(stem); };
  while (std::any_of(whole.values.begin(), whole.values.end(), clashes)) stem.insert(0, "_");
  for (std::size_t i = 0; i < optimizer_state.size(); ++i) {
    whole.values[data_of(graph).values.size() + i].name = stem + to_text(i);
  }

  whole.metadata = text(
      R"({{"checkpoint": {{"version": {}, "settings": {}, "data": {}, "validation": {}, "step": {}, "loss_sum": {}, )"
      R"("history": {}}}, "graph": {}}})",
      kCheckpointVersion, json_of_settings(settings), json_of(position.data), json_of(position.validation),
      position.step, json_of_tally(position.loss), json_of_history(position.history),
      whole.metadata.empty() ? "{}" : whole.metadata);
  save(GraphAccess::make(std::make_shared<const GraphData>(std::move(whole))), path);
}

Position Checkpoint::restore(const std::filesystem::path& path) const {
  const Graph file = load(path);
  const GraphData& saved = data_of(file);
  const GraphData& own = data_of(graph);
  Vars targets;
  for (const Parameter& parameter : own.parameters) targets.push_back(parameter.var);
  targets.insert(targets.end(), optimizer_state.begin(), optimizer_state.end());

  Vars values;
  Position position = within(text("cannot resume from {}", path.native()), [&] {
    const JsonDocument metadata(saved.metadata.empty() ? "{}" : saved.metadata, "graph");
    const std::optional<Json> record = metadata.root().find("checkpoint");
    if (!record || !record->is_object()) fail("it is a graph, but not a checkpoint");
    suspect_misspelling(*record, {"version", "settings", "data", "validation", "step", "loss_sum", "history"});
    check_version(*record, "the checkpoint", kCheckpointVersion);
    const std::string& loss = settings.at("loss");
    if (training_structure(saved, loss) != training_structure(own, loss))
      fail("it was made with another graph. To go on with that one, give a copy of the checkpoint as the graph");
    Settings compared = settings;
    if (has_one_element(own, loss)) compared.erase("summed");
    check_settings(record->at("settings"), compared);
    if (saved.parameters.size() != targets.size()) {
      fail("it has {} parameters with the optimiser's, and not {}", saved.parameters.size(), targets.size());
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Var& value =
          values.emplace_back(i < own.parameters.size() ? file.parameter(own.values[own.parameters[i].value].name)
                                                        : saved.parameters[i].var);
      if (value.dtype() == targets[i].dtype() && value.shape() == targets[i].shape()) continue;
      fail("it was made with another graph: \"{}\" was {}{}, and is now {}{}", value.name(), value.dtype(),
           value.shape(), targets[i].dtype(), targets[i].shape());
    }
    Position read = read_position(*record);
    const bool summed = settings.at("summed") == "true";
    if ((read_field(record->at("settings"), "summed", &Json::string) == "true") != summed) {
      // `summed` has changed, so the epoch's total is rescaled. Every batch so far was full, and its loss was counted
      // either once for each row or just once.
      const double batch = static_cast<double>(std::stoll(settings.at("batch")));
      read.loss.sum *= summed ? 1 / batch : batch;
    }
    return read;
  });
  std::vector<Assignment> assignments;
  for (std::size_t i = 0; i < targets.size(); ++i) assignments.emplace_back(targets[i], values[i]);
  assign_all(assignments);
  return position;
}

}  // namespace spool::detail
