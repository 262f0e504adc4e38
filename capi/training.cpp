#include <limits>

#include "handles.hpp"

using namespace spool;
using namespace spool::capi;

namespace {

spool_epoch epoch_for_c(const EpochRecord& record) {
  return {record.epoch, record.step, record.loss,
          record.validation_loss.value_or(std::numeric_limits<double>::quiet_NaN())};
}

}  // namespace

struct spool_trainer : Handle<spool_trainer> {
  static constexpr char kKind[] = "spool_trainer";
  spool_trainer(const Graph& graph, const TrainOptions& options) : value(graph, options), inputs(value.inputs()) {}

  /// Brings `epochs` up to date with a history that has grown or has been cut short.
  void follow_history() {
    const std::vector<EpochRecord>& history = value.history();
    while (epochs.size() > history.size()) epochs.pop_back();
    while (epochs.size() < history.size()) epochs.push_back(epoch_for_c(history[epochs.size()]));
  }

  Trainer value;
  PortList inputs;
  NamedTensors data;
  NamedTensors validation_data;
  std::vector<spool_epoch> epochs;
  bool is_training = false;
};

namespace {

// For calls that change a trainer, which a callback must not make.
spool_trainer& idle_trainer(spool_trainer* trainer) {
  if (handle_at(trainer, "trainer").is_training) invalid("the trainer is training");
  return *trainer;
}

class WhileTraining {
 public:
  explicit WhileTraining(spool_trainer& trainer) : flag_(trainer.is_training) { flag_ = true; }
  WhileTraining(const WhileTraining&) = delete;
  WhileTraining& operator=(const WhileTraining&) = delete;
  ~WhileTraining() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace

spool_status spool_trainer_create(const spool_graph* graph, const spool_options* options, spool_trainer** out) {
  return make_handle(__func__, out, [&] {
    return spool_trainer(handle_at(graph, "graph").value,
                         options ? handle_at(options, "options").value : TrainOptions());
  });
}

void spool_trainer_free(spool_trainer* trainer) {
  if (trainer) guarded(__func__, [&] { delete &idle_trainer(trainer); });
}

spool_status spool_trainer_input_count(const spool_trainer* trainer, int64_t* count) {
  return guarded(__func__,
                 [&] { required(count, "count") = std::ssize(handle_at(trainer, "trainer").inputs.ports()); });
}

spool_status spool_trainer_input(const spool_trainer* trainer, int64_t index, const spool_port** port) {
  return guarded(__func__,
                 [&] { required(port, "port") = &item_at(handle_at(trainer, "trainer").inputs.ports(), index); });
}

spool_status spool_trainer_set_data(spool_trainer* trainer, spool_data_kind kind, const char* name,
                                    const spool_tensor* data) {
  return guarded(__func__, [&] {
    spool_trainer& own = idle_trainer(trainer);
    if (kind != SPOOL_TRAINING_DATA && kind != SPOOL_VALIDATION_DATA) {
      invalid(std::to_string(kind) + " is not a spool_data_kind");
    }
    NamedTensors& tensors = kind == SPOOL_TRAINING_DATA ? own.data : own.validation_data;
    tensors.insert_or_assign(string_at(name, "name"), handle_at(data, "data").value);
  });
}

spool_status spool_trainer_train(spool_trainer* trainer, spool_step_callback on_step, spool_epoch_callback on_epoch,
                                 void* context) {
  return guarded(__func__, [&] {
    spool_trainer& own = idle_trainer(trainer);
    const WhileTraining busy(own);
    bool cancelled = false;
    TrainCallbacks callbacks{.cancelled = [&] { return cancelled; }};
    callbacks.on_step = [&](const TrainProgress& progress) {
      const spool_step step{progress.epoch, progress.step, progress.steps, progress.loss};
      if (on_step && on_step(context, &step) != 0) cancelled = true;
    };
    callbacks.on_epoch = [&](const EpochRecord&) {
      own.follow_history();
      if (on_epoch && on_epoch(context, &own.epochs.back()) != 0) cancelled = true;
    };
    try {
      if (!own.value.train(own.data, own.validation_data, callbacks)) {
        throw Failure(SPOOL_CANCELLED, "a callback cancelled the training");
      }
    } catch (const Diverged&) {
      own.follow_history();
      throw;
    }
  });
}

spool_status spool_trainer_epoch_count(const spool_trainer* trainer, int64_t* count) {
  return guarded(__func__, [&] { required(count, "count") = std::ssize(handle_at(trainer, "trainer").epochs); });
}

spool_status spool_trainer_epoch(const spool_trainer* trainer, int64_t index, const spool_epoch** epoch) {
  return guarded(__func__, [&] { required(epoch, "epoch") = &item_at(handle_at(trainer, "trainer").epochs, index); });
}

spool_status spool_trainer_save_checkpoint(const spool_trainer* trainer, const char* path) {
  return guarded(__func__, [&] { handle_at(trainer, "trainer").value.save_checkpoint(path_at(path, "path")); });
}

spool_status spool_trainer_resume(spool_trainer* trainer, const char* path) {
  return guarded(__func__, [&] {
    spool_trainer& own = idle_trainer(trainer);
    own.value.resume(path_at(path, "path"));
    own.epochs.clear();
    own.follow_history();
  });
}
