// spool train.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <limits>
#include <spool/modes.hpp>
#include <spool/trainer.hpp>

#include "command.hpp"
#include "console.hpp"
#include "destinations.hpp"
#include "graph_files.hpp"
#include "train_data.hpp"
#include "train_report.hpp"

namespace spool::cli {
namespace {

namespace fs = std::filesystem;

constexpr Option kData{"--data", "FILE", "The training data: .npz, .safetensors, or else CSV"};
constexpr Option kOutput{"-o", "OUT.json", "Where to write the trained graph; a name in .onnx gives ONNX"};
constexpr Option kLoss{"--loss", "Y", "The value to minimise, or the prediction (default: the only output)"};
constexpr Option kStandardLoss{"--standard-loss", "NAME",
                               "mse, mae, huber, cross-entropy, binary-cross-entropy or next-token"};
constexpr Option kTarget{"--target", "NAME", "The data that a standard loss compares with (default: target)"};
constexpr Option kClassAxis{"--class-axis", "N", "For cross-entropy, the prediction's axis of classes (default: 1)"};
constexpr Option kLabelSmoothing{"--label-smoothing", "S", "For cross-entropy and next-token, from 0 (default) to 1"};
constexpr Option kSummed{"--summed", "", "Minimise the sum of the loss's elements, and not their mean"};
constexpr Option kColumn{"--column", "INPUT=A,B", "The columns (A:D for a run) or the tensor that feed an input"};
constexpr Option kValidation{"--validation", "FILE", "Data to measure the loss on after each epoch"};
constexpr Option kValidationGraph{"--validation-graph", "G",
                                  "What to validate with (default: GRAPH in evaluation mode)"};
constexpr Option kTrain{"--train", "A,B", "The only parameters to train; * matches any text"};
constexpr Option kFreeze{"--freeze", "A,B", "Parameters to leave alone"};
constexpr Option kFreezeStatistics{"--freeze-statistics", "", "Batch norm uses its running statistics, and keeps them"};
constexpr Option kLora{"--lora", "A,B", "Train adapters for these matrices, and what --train names; -o merges them"};
constexpr Option kLoraRank{"--lora-rank", "R", "The rank of each adapter (default: 8)"};
constexpr Option kLoraAlpha{"--lora-alpha", "A", "Scales each adapter by A over its rank (default: the rank)"};
constexpr Option kOptimizer{"--optimizer", "NAME", "sgd, adam (default), adamw or rmsprop"};
constexpr Option kRate{"--rate", "R", "The learning rate (default: 0.001)"};
constexpr Option kMomentum{"--momentum", "M", "For sgd and rmsprop (default: 0)"};
constexpr Option kWeightDecay{"--weight-decay", "D", "For adamw (default: 0.01)"};
constexpr Option kClipNorm{"--clip-norm", "C", "Scale the gradients down to this joint norm"};
constexpr Option kEpochs{"--epochs", "N", "The passes over the data, in all (default: 10)"};
constexpr Option kBatch{"--batch", "N", "The rows in a batch, over all processes (default: 32)"};
constexpr Option kAccumulate{"--accumulate", "N", "The batches whose gradients make one step (default: 1)"};
constexpr Option kBatchAxis{"--batch-axis", "NAME", "The named size that counts the rows (default: from the graph)"};
constexpr Option kSeed{"--seed", "N", "Decides the rows' order, adapters' start and imported dropout (default: 0)"};
constexpr Option kCheckpoint{"--checkpoint", "FILE", "Where to keep the checkpoint (default: OUT.checkpoint.json)"};
constexpr Option kCheckpointEvery{"--checkpoint-every", "N", "Steps between checkpoints (default: every 30 seconds)"};
constexpr Option kResume{"--resume", "", "Go on from the checkpoint, if there is one"};
constexpr Option kWeights{"--weights", "FILE", "Also write just the changed parameters: .safetensors or .npz"};
constexpr Option kSingleOutputFile{"--single-file", "", "Keep large tensors in OUT.json too"};
constexpr Option kLog{"--log", "FILE.csv", "Write each epoch's losses"};
constexpr Option kPlot{"--plot", "FILE.svg", "Draw the loss curves"};
constexpr Option kQuiet{"--quiet", "", "Show no progress"};

template <class Choice>
Choice choose(const CommandLine& line, const Option& option, const std::map<std::string, Choice>& choices,
              Choice fallback) {
  if (!line.has(option)) return fallback;
  const std::string word = line.value(option);
  if (choices.contains(word)) return choices.at(word);
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  throw UsageError(fmt::format("{} must be one of {}, but is \"{}\"", option.name, fmt::join(names, ", "), word));
}

std::int64_t count(const CommandLine& line, const Option& option, std::int64_t min_value, std::int64_t fallback) {
  if (!line.has(option)) return fallback;
  return parse_count(line.value(option), option.name, min_value, std::numeric_limits<std::int64_t>::max());
}

std::optional<double> amount(const CommandLine& line, const Option& option) {
  if (!line.has(option)) return {};
  const std::string word = line.value(option);
  const std::optional<double> value = as_number(word);
  if (!value || !std::isfinite(*value) || *value < 0) {
    throw UsageError(fmt::format("{} must be a number that is at least 0, but is \"{}\"", option.name, word));
  }
  return value;
}

void check_usage(const CommandLine& line) {
  if (line.operands().size() != 1) throw UsageError("train takes one graph file");
  for (const Option& option : {kData, kOutput}) {
    const bool keeps_adapters_alone = option.name == kOutput.name && line.has(kLora) && line.has(kWeights);
    if (!line.has(option) && !keeps_adapters_alone)
      throw UsageError(fmt::format("train needs {} {}", option.name, option.value));
  }
  if (names_onnx(line.path(kCheckpoint))) throw UsageError("a checkpoint is JSON, so its name cannot end in .onnx");
  if (line.has(kWeights) && !is_tensor_file(line.path(kWeights))) {
    throw UsageError("--weights needs a name that ends in .safetensors or .npz");
  }
}

TrainOptions options_in(const CommandLine& line) {
  constexpr std::int64_t kMaxAxes = 64;
  TrainOptions options;
  options.loss = line.value(kLoss);
  options.standard_loss = choose(line, kStandardLoss,
                                 {{"mse", StandardLoss::mean_squared_error},
                                  {"mae", StandardLoss::mean_absolute_error},
                                  {"huber", StandardLoss::huber},
                                  {"cross-entropy", StandardLoss::cross_entropy},
                                  {"binary-cross-entropy", StandardLoss::binary_cross_entropy},
                                  {"next-token", StandardLoss::next_token}},
                                 options.standard_loss);
  if (line.has(kTarget)) options.target = line.value(kTarget);
  if (line.has(kClassAxis))
    options.class_axis = parse_count(line.value(kClassAxis), kClassAxis.name, -kMaxAxes, kMaxAxes);
  options.label_smoothing = amount(line, kLabelSmoothing).value_or(options.label_smoothing);
  options.summed = line.has(kSummed);
  if (!line.has(kLora)) options.train = line.items(kTrain);
  options.freeze = line.items(kFreeze);
  options.freeze_statistics = line.has(kFreezeStatistics);
  options.optimizer = choose(line, kOptimizer,
                             {{"sgd", OptimizerKind::sgd},
                              {"adam", OptimizerKind::adam},
                              {"adamw", OptimizerKind::adamw},
                              {"rmsprop", OptimizerKind::rmsprop}},
                             options.optimizer);
  options.rate = amount(line, kRate).value_or(options.rate);
  options.momentum = amount(line, kMomentum).value_or(options.momentum);
  options.weight_decay = amount(line, kWeightDecay);
  options.clip_norm = amount(line, kClipNorm).value_or(options.clip_norm);
  options.epochs = count(line, kEpochs, 1, options.epochs);
  options.batch = count(line, kBatch, 1, options.batch);
  options.accumulate = count(line, kAccumulate, 1, options.accumulate);
  options.batch_axis = line.value(kBatchAxis);
  options.seed = count(line, kSeed, 0, options.seed);
  options.checkpoint = line.path(kCheckpoint);
  if (!line.has(kCheckpoint))
    options.checkpoint = line.path(line.has(kOutput) ? kOutput : kWeights).replace_extension(".checkpoint.json");
  options.checkpoint_every = count(line, kCheckpointEvery, 1, options.checkpoint_every);
  return options;
}

LoraOptions lora_options_in(const CommandLine& line, std::int64_t seed) {
  return {.matrices = line.items(kLora),
          .rank = count(line, kLoraRank, 1, LoraOptions().rank),
          .alpha = amount(line, kLoraAlpha),
          .train = line.items(kTrain),
          .seed = seed};
}

void check_files(const CommandLine& line, const fs::path& checkpoint) {
  check_destinations(
      {line.graph_path(), line.path(kOutput)},
      {file_of(line, kData), file_of(line, kValidation), file_of(line, kValidationGraph)},
      {{kCheckpoint.name, checkpoint}, file_of(line, kWeights), file_of(line, kLog), file_of(line, kPlot)});
}

// A JSON file keeps both modes, so that training can go on from it. An ONNX model has only one.
Graph graph_to_write(const CommandLine& line, const Graph& graph) {
  return names_onnx(line.path(kOutput)) && has_modes(graph) ? evaluation_graph(graph) : graph;
}

void save_results(const CommandLine& line, const Graph& graph, const std::optional<Lora>& lora,
                  const Trainer& trainer) {
  if (line.has(kWeights)) trainer.save_changed(line.path(kWeights));
  if (line.has(kOutput)) {
    if (lora) lora->merge();
    write_graph(graph_to_write(line, graph), line.path(kOutput), {.single_file = line.has(kSingleOutputFile)});
  }
  plot_losses(line.path(kPlot), trainer.history());
}

// The importer gives these names to tensors that the exporter computed from the user's weights.
void check_folded(const CommandLine& line, const Trainer& trainer) {
  std::vector<std::string> folded = trainer.trained();
  std::erase_if(folded, [](const std::string& name) { return !name.ends_with(".folded"); });
  if (folded.empty()) return;
  const std::string cause = fmt::format(
      "the exporter folded weights or batch norm into {} of the trained tensors, such as \"{}\". To keep them, export "
      "in training mode with optimize=False, or with do_constant_folding=False if dynamo=False",
      folded.size(), folded[0]);
  if (line.has(kWeights)) throw Error("--weights cannot give PyTorch's tensors: " + cause);
  report(cause);
}

void train(const CommandLine& line) {
  check_usage(line);
  TrainOptions options = options_in(line);
  const LoraOptions adapters = lora_options_in(line, options.seed);
  const Sources sources = line.named_lists(kColumn);
  options.cluster = mpi_cluster();
  const bool is_rank_zero = !options.cluster || options.cluster->rank() == 0;
  if (is_rank_zero) check_files(line, options.checkpoint);
  start_threads(line);
  options.device = start_device(line);

  const Graph graph = read_graph(line.graph_path());
  check_format(graph_to_write(line, graph), line.path(kOutput));
  if (line.has(kValidationGraph)) options.validation_graph = read_graph(line.path(kValidationGraph));
  const std::optional<Lora> lora = line.has(kLora) ? std::optional(Lora(graph, adapters)) : std::nullopt;
  Trainer trainer = lora ? Trainer(*lora, options) : Trainer(graph, options);
  if (is_rank_zero) check_folded(line, trainer);
  const NamedTensors data = read_training_data(input_path(line.path(kData)), trainer.inputs(), sources);
  const NamedTensors validation =
      line.has(kValidation) ? read_training_data(input_path(line.path(kValidation)), trainer.inputs(), sources)
                            : NamedTensors();

  const fs::path& checkpoint = options.checkpoint;
  if (line.has(kResume) && fs::exists(checkpoint)) {
    trainer.resume(checkpoint);
  } else if (is_rank_zero && line.has(kResume)) {
    report("starting from the beginning: there is no checkpoint " + checkpoint.string());
  } else if (is_rank_zero && fs::exists(checkpoint)) {
    report("starting from the beginning, without --resume: " + checkpoint.string() + " will be replaced");
  }

  TrainMonitor monitor(trainer, line.path(kLog), line.has(kValidation), line.has(kQuiet));
  TrainCallbacks callbacks{.cancelled = was_interrupted};
  if (is_rank_zero) {
    callbacks.on_step = [&](const TrainProgress& progress) { monitor.show(progress); };
    callbacks.on_epoch = [&](const EpochRecord&) { monitor.update_log(); };
  }
  catch_interrupts();

  // mpirun ends the job as soon as one process fails, so only rank 0 does, once its files are written.
  try {
    const bool finished = trainer.train(data, validation, callbacks);
    if (!is_rank_zero) return;
    if (!finished) {
      plot_losses(line.path(kPlot), trainer.history());
      throw Error("interrupted: the checkpoint " + checkpoint.string() + " is saved, and --resume goes on from it");
    }
  } catch (const Diverged& cause) {
    if (!is_rank_zero) return;
    save_results(line, graph, lora, trainer);
    throw Error(fmt::format("{} in {} and {}", cause.what(), line.value(line.has(kOutput) ? kOutput : kWeights),
                            checkpoint.string()));
  }
  monitor.finish();
  save_results(line, graph, lora, trainer);
  print_summary(trainer.history().back());
}

}  // namespace

Command train_command() {
  return {.name = "train",
          .operands = "GRAPH --data FILE -o OUT.json",
          .help = "Train a graph's parameters by minibatch",
          .options = {kData,
                      kOutput,
                      kLoss,
                      kStandardLoss,
                      kTarget,
                      kClassAxis,
                      kLabelSmoothing,
                      kSummed,
                      kColumn,
                      kValidation,
                      kValidationGraph,
                      kTrain,
                      kFreeze,
                      kFreezeStatistics,
                      kLora,
                      kLoraRank,
                      kLoraAlpha,
                      kOptimizer,
                      kRate,
                      kMomentum,
                      kWeightDecay,
                      kClipNorm,
                      kEpochs,
                      kBatch,
                      kAccumulate,
                      kBatchAxis,
                      kSeed,
                      kCheckpoint,
                      kCheckpointEvery,
                      kResume,
                      kWeights,
                      kSingleOutputFile,
                      kLog,
                      kPlot,
                      kQuiet,
                      kThreads,
                      kDevice,
                      kTf32},
          .run = train,
          .needs = {{kTarget, kStandardLoss},
                    {kClassAxis, kStandardLoss},
                    {kLabelSmoothing, kStandardLoss},
                    {kValidationGraph, kValidation},
                    {kLoraRank, kLora},
                    {kLoraAlpha, kLora}},
          .excludes = {{kStandardLoss, kSummed}}};
}

}  // namespace spool::cli
