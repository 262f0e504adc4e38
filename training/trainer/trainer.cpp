// The loop over epochs and batches.
#include <chrono>
#include <spool/modes.hpp>

#include "graph_values.hpp"
#include "trainer/checkpoint.hpp"
#include "trainer/placement.hpp"
#include "trainer/snapshot.hpp"
#include "trainer/stepper.hpp"

namespace spool {
namespace detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t kDefaultBatch = 32;
constexpr std::chrono::seconds kCheckpointInterval{30};
// Steps are deterministic, so the last good state can be recomputed from an earlier snapshot, and snapshots can be
// rare.
constexpr std::int64_t kStepsBetweenSnapshots = 64;

// Checks the counts, and settles the size of a batch.
TrainOptions settled(TrainOptions options, const Objective& objective) {
  if (options.epochs < 0) fail("epochs must be at least 0, but is {}", options.epochs);
  if (options.batch < 0) fail("batch must be at least 0, but is {}", options.batch);
  if (options.accumulate < 1) fail("accumulate must be at least 1, but is {}", options.accumulate);
  if (options.checkpoint_every < 0) fail("checkpoint_every must be at least 0, but is {}", options.checkpoint_every);
  const std::int64_t fixed = objective.layout().fixed_size();
  if (options.batch == 0) options.batch = fixed == 0 ? kDefaultBatch : fixed;
  if (objective.layout().is_one_example() && options.batch != 1) {
    fail(
        "cannot make batches of {} rows, because the graph reads its data in order, as one sequence: leave the batch "
        "size out, give the inputs a size named \"batch\", or name the batch axis",
        options.batch);
  }
  if (fixed != 0 && options.batch != fixed) {
    fail("the graph takes only whole batches of {} rows: give the batch's size a name", fixed);
  }
  if (options.accumulate > std::numeric_limits<std::int64_t>::max() / options.batch)
    fail("a step of {} batches of {} rows is too large", options.accumulate, options.batch);
  options.summed = objective.summed();
  return options;
}

TrainOptions for_adapters(TrainOptions options, const Lora& lora) {
  // No gradient reaches the rest, and naming what trains settles any undecided tensors.
  if (options.train.empty()) options.train = {"*"};
  if (options.validation_graph) options.validation_graph = lora.adapt(*options.validation_graph);
  return options;
}

std::string identity_of(const Dataset& data) { return text("{} rows with hash {}", data.rows(), data.fingerprint()); }

// The rows of all the epochs, by step.
class Feed {
 public:
  Feed(Dataset data, const TrainOptions& options)
      : data_(std::move(data)), batch_(options.batch * options.accumulate), seed_(options.seed) {}

  const Dataset& data() const { return data_; }
  std::int64_t rows_per_step() const { return batch_; }
  std::int64_t steps_per_epoch() const { return (data_.rows() - 1) / batch_ + 1; }

  const Tensor& rows_at(std::int64_t step) {
    if (const std::int64_t epoch = step / steps_per_epoch(); epoch != epoch_) {
      batches_ = minibatches(data_.rows(), batch_, seed_, epoch);
      epoch_ = epoch;
    }
    return batches_[step % steps_per_epoch()];
  }

 private:
  Dataset data_;
  std::int64_t batch_;
  std::int64_t seed_;
  std::int64_t epoch_ = -1;
  std::vector<Tensor> batches_;
};

}  // namespace

class TrainingRun {
 public:
  TrainingRun(const Graph& graph, const TrainOptions& options, const Lora* lora)
      : team_(options.cluster),
        placement_(training_graph(without_checkpoint_record(graph), options.seed), options.device),
        stepper_(placement_.graph(), placement_.adapted(options), team_),
        options_(settled(options, stepper_.objective())),
        checkpoint_{placement_.graph(), stepper_.optimizer_state(),
                    settings_of(options_, stepper_.objective().loss_name(), stepper_.trained()), stepper_.changed(),
                    /*omits_frozen=*/lora != nullptr},
        state_(stepper_.optimizer_state()) {
    if (lora) records_.insert(alpha_record(*lora));
    for (const auto& entry : stepper_.changed()) state_.push_back(entry.second);
  }

  const std::vector<Port>& inputs() const { return stepper_.objective().inputs(); }
  const std::map<std::string, Var>& trained() const { return stepper_.trained(); }
  const std::vector<EpochRecord>& history() const { return position_.history; }

  bool train(const NamedTensors& data, const NamedTensors& validation_data, const TrainCallbacks& callbacks) {
    return placement_.while_working([&] { return run_epochs(data, validation_data, callbacks); });
  }

  void resume(const std::filesystem::path& path) {
    position_ = checkpoint_.restore(path);
    placement_.deliver();
  }

  void save_checkpoint(const std::filesystem::path& path) const {
    if (team_.leads()) checkpoint_.write(position_, path);
  }

  void save_changed(const std::filesystem::path& path) const {
    NamedTensors tensors = records_;
    for (const auto& entry : stepper_.changed()) tensors[entry.first] = entry.second.value();
    if (team_.leads()) save_tensors(in_own_layout(tensors), path);
  }

 private:
  struct Snapshot {
    std::int64_t step;
    LossTally loss;
    StateCopy state;
  };

  void begin(const Feed& feed, const std::optional<Dataset>& validation) {
    const std::string data = identity_of(feed.data());
    const std::string validation_data = validation ? identity_of(*validation) : "none";
    if (team_.size() > 1) {
      std::vector<Tensor> parameters;
      for (const auto& entry : checkpoint_.graph.parameters()) parameters.push_back(entry.second.value());
      std::string start =
          join({data, validation_data, fingerprint(parameters), to_text(position_.step), to_text(options_.epochs)});
      for (const auto& setting : checkpoint_.settings) start += '\n' + setting.second;
      if (!team_.agree(start)) fail("the processes do not all have the same parameters, data, settings and checkpoint");
    }
    if (position_.step > 0) {
      constexpr std::string_view kOtherData = "cannot go on with other {} data: it was {}, and is now {}";
      if (data != position_.data) fail(kOtherData, "training", position_.data, data);
      if (validation_data != position_.validation)
        fail(kOtherData, "validation", position_.validation, validation_data);
    }
    const std::int64_t unrecorded = position_.step / feed.steps_per_epoch() - std::ssize(history());
    if (unrecorded != 0 && !(unrecorded == 1 && position_.step % feed.steps_per_epoch() == 0)) {
      fail("the checkpoint is damaged: it is at step {}, but has {} epochs", position_.step, history().size());
    }
    if (position_.step > 0 && (position_.step - 1) / feed.steps_per_epoch() >= options_.epochs) {
      fail("cannot go on: step {} is already past the end of epoch {}", position_.step, options_.epochs);
    }
    position_.data = data;
    position_.validation = validation_data;
    snapshot_.reset();
    kept_at_ = Clock::now();
  }

  bool run_epochs(const NamedTensors& data, const NamedTensors& validation_data, const TrainCallbacks& callbacks) {
    Feed feed(Dataset(inputs(), stepper_.objective().layout(), data, "the training data", placement_.device()),
              options_);
    std::optional<Dataset> validation;
    if (!validation_data.empty()) {
      const Objective& objective = stepper_.validation();
      validation.emplace(objective.inputs(), objective.layout(), validation_data, "the validation data",
                         placement_.device());
    }
    begin(feed, validation);
    try {
      const bool finished = loop(feed, validation, callbacks);
      snapshot_.reset();
      keep();
      return finished;
    } catch (const Diverged& cause) {
      const bool ending = epoch_is_ending(feed);
      const std::string when = text("{} step {}, in epoch {}", ending ? "after" : "at",
                                    position_.step + (ending ? 0 : 1), history().size() + 1);
      roll_back(feed);
      keep();
      throw Diverged(text("{}, {}; the state after step {} is kept", when, cause.what(), position_.step));
    }
  }

  bool loop(Feed& feed, const std::optional<Dataset>& validation, const TrainCallbacks& callbacks) {
    while (std::ssize(history()) < options_.epochs) {
      if (!epoch_is_ending(feed)) {
        if (team_.any(callbacks.cancelled && callbacks.cancelled())) return false;
        advance(feed);
        if (callbacks.on_step) callbacks.on_step(progress(feed));
      }
      if (epoch_is_ending(feed)) {
        end_epoch(feed, validation);
        placement_.deliver();
        if (callbacks.on_epoch) callbacks.on_epoch(history().back());
      }
      const std::int64_t every = options_.checkpoint_every;
      if (every > 0 ? position_.step % every == 0 : Clock::now() - kept_at_ >= kCheckpointInterval) keep();
    }
    return true;
  }

  void advance(Feed& feed) {
    const Stepper::Update step = stepper_.prepare(feed.data(), feed.rows_at(position_.step), options_.batch);
    last_good_step_ = position_.step;
    if (snapshot_is_due()) {
      snapshot_.reset();
      const std::filesystem::path& checkpoint = options_.checkpoint;
      snapshot_ = {position_.step, position_.loss, {state_, checkpoint.empty() ? "" : checkpoint.parent_path() / "."}};
    }
    // The new tally is computed first, because nothing may throw after the parameters have been written.
    LossTally loss = position_.step % feed.steps_per_epoch() == 0 ? LossTally() : position_.loss;
    loss.add(step.loss);
    stepper_.apply(step);
    position_.loss = std::move(loss);
    ++position_.step;
  }

  // All processes decide alike, since they replay the steps together.
  bool snapshot_is_due() const {
    if (!snapshot_) return true;
    const std::int64_t steps = position_.step - snapshot_->step;
    if (steps == 0 || steps % kStepsBetweenSnapshots != 0) return false;
    return !snapshot_->state.is_large() || team_.any(snapshot_->state.has_paid_off());
  }

  // Whether an epoch has had all its steps, but has no record yet.
  bool epoch_is_ending(const Feed& feed) const {
    return position_.step / feed.steps_per_epoch() > std::ssize(history());
  }

  void end_epoch(const Feed& feed, const std::optional<Dataset>& validation) {
    stepper_.check_parameters();
    const TrainProgress now = progress(feed);
    EpochRecord record{now.epoch, now.step, now.loss};
    if (validation) record.validation_loss = stepper_.validate(*validation, options_.batch);
    position_.history.push_back(record);
  }

  TrainProgress progress(const Feed& feed) const {
    const std::int64_t per_epoch = feed.steps_per_epoch();
    const std::int64_t batches = (position_.step - 1) % per_epoch + 1;
    const std::int64_t rows = batches == per_epoch ? feed.data().rows() : batches * feed.rows_per_step();
    // A count of epochs that would overflow the count of steps means "until cancelled", so it is clamped.
    const std::int64_t epochs = std::min(options_.epochs, std::numeric_limits<std::int64_t>::max() / per_epoch);
    return {std::ssize(history()) + 1, position_.step, epochs * per_epoch, position_.loss.mean(rows)};
  }

  // A step diverges because of the update before it, so that update is undone too.
  void roll_back(Feed& feed) {
    if (!snapshot_) return;
    const std::int64_t goal = last_good_step_;
    snapshot_->state.restore();
    position_.step = snapshot_->step;
    position_.loss = snapshot_->loss;
    while (position_.step < goal) advance(feed);
    position_.history.resize(goal / feed.steps_per_epoch());
  }

  void keep() {
    if (!options_.checkpoint.empty()) save_checkpoint(options_.checkpoint);
    kept_at_ = Clock::now();
  }

  Team team_;
  Placement placement_;
  Stepper stepper_;
  TrainOptions options_;
  Checkpoint checkpoint_;
  /// Everything that a step writes.
  Vars state_;
  /// What a file of the changed parameters holds besides them.
  NamedTensors records_;

  Position position_;
  std::optional<Snapshot> snapshot_;
  /// The latest position at which the loss and the gradients were finite.
  std::int64_t last_good_step_ = 0;
  Clock::time_point kept_at_;
};

}  // namespace detail

Trainer::Trainer(const Graph& graph, const TrainOptions& options)
    : run_(std::make_unique<detail::TrainingRun>(graph, options, nullptr)) {}
Trainer::Trainer(const Lora& lora, const TrainOptions& options)
    : run_(std::make_unique<detail::TrainingRun>(lora.graph(), detail::for_adapters(options, lora), &lora)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

std::vector<Port> Trainer::inputs() const { return run_->inputs(); }

std::vector<std::string> Trainer::trained() const {
  std::vector<std::string> names;
  for (const auto& entry : run_->trained()) names.push_back(entry.first);
  return names;
}

bool Trainer::train(const NamedTensors& data, const NamedTensors& validation, const TrainCallbacks& callbacks) {
  return run_->train(data, validation, callbacks);
}

const std::vector<EpochRecord>& Trainer::history() const { return run_->history(); }

void Trainer::resume(const std::filesystem::path& checkpoint) { run_->resume(checkpoint); }

void Trainer::save_checkpoint(const std::filesystem::path& path) const { run_->save_checkpoint(path); }

void Trainer::save_changed(const std::filesystem::path& path) const { run_->save_changed(path); }

}  // namespace spool
