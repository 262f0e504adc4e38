// Training a graph by minibatch, with checkpoints that resume exactly. docs/trainer.md is the manual.
#pragma once

#include <optional>
#include <spool/adapters.hpp>
#include <spool/cluster.hpp>
#include <spool/data.hpp>
#include <spool/device.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The row numbers 0 to rows - 1, shuffled and cut into int64 vectors of `batch` for gather(). The last may be shorter.
/// The order depends on `rows`, `seed` and `epoch` alone, on every machine and in every version.
std::vector<Tensor> minibatches(std::int64_t rows, std::int64_t batch, std::int64_t seed, std::int64_t epoch);

/// A loss of `<spool/losses.hpp>`, or cross_entropy(), for a graph that gives only a prediction. Huber's delta is 1.
enum class StandardLoss {
  none,
  mean_squared_error,
  mean_absolute_error,
  huber,
  cross_entropy,
  binary_cross_entropy,
  /// The cross-entropy of logits [batch, tokens, vocabulary] against the next_tokens() of the target.
  next_token,
};
/// An optimiser of `<spool/optimizers.hpp>`.
enum class OptimizerKind { sgd, adam, adamw, rmsprop };

/// Options of a Trainer.
struct TrainOptions {
  /// The float value whose mean is minimised, or with a standard loss, the prediction. Defaults to the only output.
  std::string loss = {};
  /// Compares that value with the data named `target`. The cross-entropies take logits.
  StandardLoss standard_loss = StandardLoss::none;
  /// The name of the data that a standard loss compares with.
  std::string target = "target";
  /// Minimises the sum of that value's elements, and not their mean, and reports it as a sum over rows. A loss that the
  /// graph itself adds up needs no telling.
  bool summed = false;

  /// Parameter names, where * matches any text. By default, every float parameter that the loss depends on
  /// and the graph does not update itself is trained. A batch norm with frozen statistics uses them, and keeps them.
  std::vector<std::string> train = {};
  /// The names of parameters to leave alone, where * matches any text.
  std::vector<std::string> freeze = {};

  /// The optimiser. Its other settings are at their defaults.
  OptimizerKind optimizer = OptimizerKind::adam;
  /// The learning rate.
  double rate = 1e-3;
  /// Scales the rate from step to step: see `<spool/schedules.hpp>`.
  std::optional<Function> schedule = {};
  /// For sgd and rmsprop.
  double momentum = 0;
  /// For adamw, where it defaults to 0.01.
  std::optional<double> weight_decay = {};
  /// Scales the gradients down to this joint norm. Zero leaves them alone.
  double clip_norm = 0;

  /// In all, those before a checkpoint included.
  std::int64_t epochs = 10;
  /// Rows in a batch, over all processes. Zero picks the size that the graph fixes, or else 32.
  std::int64_t batch = 0;
  /// Decides the order of the rows, and the masks of an imported model's dropout.
  std::int64_t seed = 0;

  /// What to validate with, in place of the graph's own evaluation_graph(). Its parameters are the trained graph's,
  /// matched by name if need be.
  std::optional<Graph> validation_graph = {};

  /// Written now and then, and when train() finishes, is cancelled or diverges.
  std::filesystem::path checkpoint = {};
  /// The steps between checkpoints. Zero writes one every 30 seconds.
  std::int64_t checkpoint_every = 0;

  /// Every process gives the same graph, options and data, and takes its share of each batch. Only rank 0 writes files.
  std::shared_ptr<Cluster> cluster = {};

  /// Where the steps run. Defaults to where the graph's parameters are. Anywhere else a copy is trained, whose values
  /// the graph gets after each epoch and when train() ends.
  std::optional<Device> device = {};

  /// The named size that counts the rows. By default the graph's names and structure decide.
  std::string batch_axis = {};

  /// The batches whose gradients make one step. The step is that of all their rows, in the memory of one batch.
  std::int64_t accumulate = 1;
  /// For cross_entropy: the prediction's axis of classes.
  std::int64_t class_axis = 1;
  /// For cross_entropy and next_token: see CrossEntropyOptions.
  double label_smoothing = 0;

  /// Every batch norm uses its running statistics, and keeps them. Dropout still draws masks.
  bool freeze_statistics = false;
};

/// Where training stands after a step.
struct TrainProgress {
  /// Counted from 1.
  std::int64_t epoch = 0;
  /// The steps taken so far.
  std::int64_t step = 0;
  /// The steps that all the epochs have.
  std::int64_t steps = 0;
  /// The mean over this epoch's rows so far.
  double loss = 0;
};

/// A finished epoch.
struct EpochRecord {
  /// Counted from 1.
  std::int64_t epoch = 0;
  /// The steps taken by its end.
  std::int64_t step = 0;
  /// The mean over its rows, each as it was at its own step.
  double loss = 0;
  /// The mean over the validation rows, if there are any.
  std::optional<double> validation_loss = {};
};

/// Each runs on the thread that called train(), and may be left empty.
struct TrainCallbacks {
  /// Called after each step.
  std::function<void(const TrainProgress&)> on_step = {};
  /// Called after each epoch, once it has been validated.
  std::function<void(const EpochRecord&)> on_epoch = {};
  /// Asked before each step. If it is true in one process of a cluster, all stop.
  std::function<bool()> cancelled = {};
};

/// Thrown when a loss, gradient or parameter stops being finite. The message names the step and the operator.
/// The trainer is then back in the last state whose loss and gradients were finite.
class Diverged : public Error {
 public:
  using Error::Error;
};

namespace detail {
class TrainingRun;
}

/// Trains a graph's own parameters, so the graph that was given holds the result. An imported model is trained in its
/// training_graph().
class Trainer {
 public:
  /// Throws if the options do not fit the graph, or leave nothing to train.
  explicit Trainer(const Graph& graph, const TrainOptions& options = {});
  /// Trains Lora::parameters(). Checkpoints leave the frozen weights out, and a validation graph gets the adapters.
  explicit Trainer(const Lora& lora, const TrainOptions& options = {});
  /// Takes over another's run.
  Trainer(Trainer&&) noexcept;
  /// Likewise.
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// The data that train() needs: the inputs that the loss depends on, and a standard loss's target.
  std::vector<Port> inputs() const;
  /// The names of the parameters that the optimiser moves.
  std::vector<std::string> trained() const;

  /// Trains until `epochs` are done and gives true, or until cancelled. A further call, on the same data, goes on.
  /// `data` has a tensor for each of inputs(), with all its rows. Throws if one is missing or does not fit, and
  /// Diverged if a step is not finite.
  bool train(const NamedTensors& data, const NamedTensors& validation = {}, const TrainCallbacks& callbacks = {});

  /// One record for each finished epoch, those before a checkpoint included.
  const std::vector<EpochRecord>& history() const;

  /// Takes parameters, optimiser state and position from a checkpoint. It refuses one of another graph or other
  /// settings, and changes nothing then. train() refuses other data.
  void resume(const std::filesystem::path& checkpoint);
  /// Atomic, like save().
  void save_checkpoint(const std::filesystem::path& path) const;
  /// Writes the parameters that training changes, the graph's own updates included, as save_tensors() does.
  /// An imported matrix named "w.transposed" is written as "w", transposed back.
  void save_changed(const std::filesystem::path& path) const;

 private:
  std::unique_ptr<detail::TrainingRun> run_;
};

}  // namespace spool
SPOOL_API_END
