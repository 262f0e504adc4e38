// TrainOptions by name, so that a new option is no change to the binary interface.
#include "handles.hpp"

using namespace spool;
using namespace spool::capi;

namespace {

template <class T>
struct Named {
  std::string_view name;
  T value;
};

template <class T, std::size_t Count>
T look_up(const Named<T> (&table)[Count], const std::string& name, const char* kind) {
  std::string known;
  for (const Named<T>& entry : table) {
    if (entry.name == name) return entry.value;
    known.append(known.empty() ? "" : ", ").append(entry.name);
  }
  invalid("there is no " + std::string(kind) + " \"" + name + "\", only: " + known);
}

// The same names as `spool train` uses.
constexpr Named<StandardLoss> kLosses[] = {{"none", StandardLoss::none},
                                           {"mse", StandardLoss::mean_squared_error},
                                           {"mae", StandardLoss::mean_absolute_error},
                                           {"huber", StandardLoss::huber},
                                           {"cross-entropy", StandardLoss::cross_entropy},
                                           {"binary-cross-entropy", StandardLoss::binary_cross_entropy},
                                           {"next-token", StandardLoss::next_token}};
constexpr Named<OptimizerKind> kOptimizers[] = {{"sgd", OptimizerKind::sgd},
                                                {"adam", OptimizerKind::adam},
                                                {"adamw", OptimizerKind::adamw},
                                                {"rmsprop", OptimizerKind::rmsprop}};

template <class Value>
using Setter = void (*)(TrainOptions&, Value);

template <auto Member, class Value>
void set_member(TrainOptions& options, Value value) {
  options.*Member = value;
}

constexpr Named<Setter<std::int64_t>> kIntOptions[] = {
    {"epochs", set_member<&TrainOptions::epochs>},
    {"batch", set_member<&TrainOptions::batch>},
    {"seed", set_member<&TrainOptions::seed>},
    {"checkpoint_every", set_member<&TrainOptions::checkpoint_every>},
    {"summed", set_member<&TrainOptions::summed>},
    {"accumulate", set_member<&TrainOptions::accumulate>},
    {"class_axis", set_member<&TrainOptions::class_axis>},
    {"freeze_statistics", set_member<&TrainOptions::freeze_statistics>},
};
constexpr Named<Setter<double>> kDoubleOptions[] = {
    {"rate", set_member<&TrainOptions::rate>},
    {"momentum", set_member<&TrainOptions::momentum>},
    {"weight_decay", set_member<&TrainOptions::weight_decay>},
    {"clip_norm", set_member<&TrainOptions::clip_norm>},
    {"label_smoothing", set_member<&TrainOptions::label_smoothing>},
};
constexpr Named<Setter<const char*>> kStringOptions[] = {
    {"loss", set_member<&TrainOptions::loss>},
    {"standard_loss", [](TrainOptions& to, const char* word) { to.standard_loss = look_up(kLosses, word, "loss"); }},
    {"target", set_member<&TrainOptions::target>},
    {"batch_axis", set_member<&TrainOptions::batch_axis>},
    {"train", [](TrainOptions& to, const char* pattern) { to.train.emplace_back(pattern); }},
    {"freeze", [](TrainOptions& to, const char* pattern) { to.freeze.emplace_back(pattern); }},
    {"optimizer", [](TrainOptions& to, const char* word) { to.optimizer = look_up(kOptimizers, word, "optimizer"); }},
    {"checkpoint", [](TrainOptions& to, const char* path) { to.checkpoint = path_at(path, "value"); }},
};
constexpr Named<Setter<const Graph&>> kGraphOptions[] = {
    {"validation_graph", set_member<&TrainOptions::validation_graph>},
};

}  // namespace

spool_status spool_options_create(spool_options** out) {
  return make_handle(__func__, out, [] { return spool_options(); });
}

void spool_options_free(spool_options* options) { free_handle(__func__, options); }

spool_status spool_options_set_int(spool_options* options, const char* name, int64_t value) {
  return guarded(__func__, [&] {
    look_up(kIntOptions, string_at(name, "name"), "int option")(handle_at(options, "options").value, value);
  });
}

spool_status spool_options_set_double(spool_options* options, const char* name, double value) {
  return guarded(__func__, [&] {
    look_up(kDoubleOptions, string_at(name, "name"), "double option")(handle_at(options, "options").value, value);
  });
}

spool_status spool_options_set_string(spool_options* options, const char* name, const char* value) {
  return guarded(__func__, [&] {
    const auto set = look_up(kStringOptions, string_at(name, "name"), "string option");
    set(handle_at(options, "options").value, &required(value, "value"));
  });
}

spool_status spool_options_set_graph(spool_options* options, const char* name, const spool_graph* value) {
  return guarded(__func__, [&] {
    const auto set = look_up(kGraphOptions, string_at(name, "name"), "graph option");
    set(handle_at(options, "options").value, handle_at(value, "value").value);
  });
}
