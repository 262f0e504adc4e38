// A Trainer in several ranks, which are threads here.
#include <condition_variable>
#include <mutex>
#include <thread>

#include "layered.hpp"

namespace spool::testing::regression {
namespace {

// MinGW's std::barrier sometimes fails to wake a thread.
class Barrier {
 public:
  explicit Barrier(int size) : size_(size) {}

  void arrive_and_wait() {
    std::unique_lock lock(mutex_);
    const int round = arrivals_++ / size_;
    arrived_.notify_all();
    arrived_.wait(lock, [&] { return arrivals_ / size_ > round; });
  }

 private:
  int size_, arrivals_ = 0;
  std::mutex mutex_;
  std::condition_variable arrived_;
};

struct Meeting {
  explicit Meeting(int size) : barrier(size), offers(size) {}

  Barrier barrier;
  std::vector<std::vector<Tensor>> offers;
};

// What this thread's rank has sent.
struct Traffic {
  int exchanges = 0;
  std::int64_t floats = 0;
};
thread_local Traffic rank_traffic;

class ThreadCluster final : public Cluster {
 public:
  ThreadCluster(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.offers.size()); }
  void sum(std::span<Tensor> tensors) override {
    meeting_.offers[rank_].clear();
    std::int64_t floats = 0;
    for (const Tensor& tensor : tensors) floats += is_float(tensor.dtype()) ? tensor.size() : 0;
    rank_traffic.exchanges += floats > 0 ? 1 : 0;
    rank_traffic.floats += floats;
    for (const Tensor& tensor : tensors) meeting_.offers[rank_].push_back(tensor.clone());
    meeting_.barrier.arrive_and_wait();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Var total = zeros_like(tensors[i]);
      for (const auto& offer : meeting_.offers) total += offer.at(i);
      tensors[i].copy_from(total.value());
    }
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting& meeting_;
  int rank_;
};

// Gives each rank's error, or nothing.
std::vector<std::string> on_ranks(int size, const TrainOptions& options,
                                  const std::function<void(int, const TrainOptions&)>& body) {
  Meeting meeting(size);
  std::vector<std::string> errors(size);
  std::vector<std::thread> ranks;
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&, rank] {
      try {
        body(rank, with(options, [&](auto& own) { own.cluster = std::make_shared<ThreadCluster>(meeting, rank); }));
      } catch (const Error& error) {
        errors[rank] = error.what();
      }
    });
  }
  for (std::thread& rank : ranks) rank.join();
  return errors;
}

// Trains for an epoch alone and on three ranks, and gives what the first of those sent.
Traffic check_like_one_process(const std::function<Graph()>& model, const NamedTensors& data,
                               TrainOptions options = {}) {
  options.optimizer = OptimizerKind::sgd;
  options.rate = 0.05;
  options.epochs = 1;
  options.batch = 7;
  const auto run = [&](const TrainOptions& own) {
    const Graph graph = model();
    Trainer trainer(graph, own);
    trainer.train(data, data);
    Vars results = values_of(graph);
    results.push_back(numbers({trainer.history()[0].loss, trainer.history()[0].validation_loss.value()}));
    return results;
  };
  std::vector<Vars> results(3);
  Traffic traffic;
  const auto errors = on_ranks(3, options, [&](int rank, const TrainOptions& own) {
    results[rank] = run(own);
    if (rank == 0) traffic = rank_traffic;
  });
  REQUIRE(errors[0] + errors[1] + errors[2] == "");
  CHECK(all_near(results[0], run(options), 1e-11));
  CHECK(all_near(results[2], results[0], 0));
  return traffic;
}

}  // namespace

TEST_CASE("ranks on several threads train like one process") {
  // The last batch has one row, so all ranks but the first are idle in it.
  const auto model = [](bool summed) {
    const Var calls = parameter(scalar<std::int64_t>(0), "calls"), average = parameter(number(0), "average");
    return linear([&](const Var& y, const Var& target) {
      calls.assign(calls + 1);
      average.assign(0.5 * average + 0.5 * mean(y));
      return summed ? sum(square(y - target)) : mean(square(y - target));
    });
  };
  const TrainOptions options{.optimizer = OptimizerKind::sgd, .rate = 0.02, .momentum = 0.5, .epochs = 3, .batch = 5};
  for (const bool summed : {false, true}) {
    const Graph alone = model(summed);
    Trainer reference(alone, options);
    reference.train(plane(11), plane(6));
    for (const int size : {2, 3}) {
      std::vector<Vars> values(size);
      std::vector<EpochRecord> last(size);
      const auto errors = on_ranks(size, options, [&](int rank, const TrainOptions& own) {
        const Graph graph = model(summed);
        Trainer trainer(graph, own);
        trainer.train(plane(11), plane(6));
        values[rank] = values_of(graph);
        last[rank] = trainer.history().back();
      });
      REQUIRE(errors == std::vector<std::string>(size));
      CHECK(all_near(values[0], values_of(alone)));
      CHECK(all_near(values.back(), values[0], 0));
      CHECK(near(number(last[1].loss), reference.history().back().loss));
      CHECK(near(number(last[1].validation_loss.value()), reference.history().back().validation_loss.value()));
    }
  }
}

TEST_CASE("ranks on threads match one process however the loss combines its rows") {
  const std::vector<Function> losses = {
      [](const Var& y, const Var& t) { return 0.5 * sum(square(y - t)); },
      [](const Var& y, const Var& t) { return sum(exp(t) * square(y - t)) / sum(exp(t)); },
      [](const Var& y, const Var& t) { return sqrt(matmul(y - t, y - t) / cast(shape_of(y)[0], float64)); },
      [](const Var& y, const Var& t) { return reduce_max(abs(y - t)) + logsumexp(y) + variance(y); },
      [](const Var& y, const Var& t) { return mean(square(cumsum(y, 0) - t)); },
      [](const Var& y, const Var& t) {
        return cross_entropy(matmul(unsqueeze(y, {1}), unsqueeze(y * t, {0})), arange(shape_of(y)[0]));
      }};
  for (std::size_t i = 0; i < losses.size(); ++i) {
    INFO("loss ", i);
    check_like_one_process([&] { return linear(losses[i]); }, plane(11));
  }

  // A step takes one exchange, of the loss and the gradients. A regulariser counts once.
  const auto regularised = [](const Size& rows) {
    const Var w = parameter(numbers({0.5, -0.25}), "w");
    return trace([&](const Var& x) { return mean(square(matmul(x, w))) + 0.1 * sum(square(w)); },
                 {{"x", float64, {rows, 2}}});
  };
  for (const Size& rows : {Size("batch"), Size(7)}) {
    const Traffic traffic = check_like_one_process([&] { return regularised(rows); }, plane(7));
    CHECK(traffic.exchanges == 2);
    CHECK(traffic.floats == 3 + 1);
  }
}

TEST_CASE("ranks on threads match one process with batch norm and dropout") {
  check_like_one_process([] { return Layered().traced(); }, Layered::data(12), kRegression);
}

TEST_CASE("ranks on threads match one process when they accumulate padded batches for adapters") {
  const auto model = [] {
    const Var table = parameter(noise(1, {5, 3}), "table");
    const auto logits = [&](const Var& tokens) { return matmul(gather(table, tokens), transpose(table)); };
    return Lora(trace(logits, {{"tokens", int64, {"batch", "tokens"}}}), {.matrices = {"table"}, .rank = 2}).graph();
  };
  const Var tokens = cast((noise(2, {26, 4}) + 0.5) * 5, int64);
  check_like_one_process(model, {{"tokens", tokens.value()}, {"target", where(tokens == 0, -100, tokens).value()}},
                         {.standard_loss = StandardLoss::next_token, .accumulate = 2, .label_smoothing = 0.1});
}

TEST_CASE("ranks on threads send no activations of convolutions, attention or loops") {
  std::int64_t weights = 0;
  const auto network = [] {
    const Module model({.dtype = float64});
    const Conv convolution(model / "conv", 2, 2, {3});
    const MultiHeadAttention attention(model / "attention", 2, 2, {.causal = true, .dropout = 0.25});
    const LayerNorm norm(model / "norm", 2);
    const Gru gru(model / "gru", 2, 2);
    // The data has its steps first.
    const auto f = [&](const Var& x) {
      const Var features = swap_axes(max_pool(convolution(transpose(x, {1, 2, 0})), {2}), 1, 2);
      const Var merged = tanh(flatten(swap_axes(norm(features + attention(features)), 0, 1), 2));
      return gru(swap_axes(reshape(merged, {2, -1, 2}), 0, 1)).state[0];
    };
    return trace(f, {{"x", float64, {6, "batch", 2}}});
  };
  for (const auto& entry : network().parameters())
    weights += is_float(entry.second.dtype()) ? entry.second.value().size() : 0;
  const NamedTensors data{{"x", noise(1, {6, 7, 2}).value()}, {"target", tensor({0, 1, 1, 0, 1, 0, 0})}};
  const Traffic traffic = check_like_one_process(network, data, {.standard_loss = StandardLoss::cross_entropy});
  CHECK(traffic.exchanges == 3);  // The labels that count are added up before the gradients are taken.
  CHECK(traffic.floats == weights + 4);
}

TEST_CASE_FIXTURE(Scratch, "ranks on threads stop together, and only the first writes files") {
  bool finished[2] = {true, true};
  on_ranks(2, kRegression, [&](int rank, TrainOptions own) {
    own.checkpoint = *this / fmt::format("rank{}.json", rank);
    finished[rank] = Trainer(dropout_model(), own).train(plane(), {}, stop_after(rank == 1 ? 3 : 100));
  });
  CHECK_FALSE((finished[0] || finished[1]));
  CHECK(names() == std::set<std::string>{"rank0.json"});
  CHECK(load(*this / "rank0.json").parameter("key").item() == 7 + 3);

  const auto other_data = [](int rank, const TrainOptions& own) { Trainer(linear(), own).train(plane(12 + rank)); };
  for (const std::string& error : on_ranks(2, kRegression, other_data))
    CHECK(contains(error, "do not all have the same"));

  const auto one_bad_row = [](int, const TrainOptions& own) {
    NamedTensors data = plane();
    data.at("x").edit<double>()[5] = NAN;
    Trainer(linear(), own).train(data);
  };
  for (const std::string& error : on_ranks(2, kRegression, one_bad_row)) CHECK(contains(error, "NaN: MatMul"));

  const auto one_bad_label = [](int, const TrainOptions& own) {
    const Graph scores = linear([](const Var& y, const Var&) { return stack({y, -y}, 1); });
    Trainer(scores, own).train({{"x", plane(2).at("x")}, {"target", tensor({0, 5})}});
  };
  const auto errors = on_ranks(2, {.standard_loss = StandardLoss::cross_entropy}, one_bad_label);
  CHECK(contains(errors[0] + errors[1], "another process failed"));
  CHECK(contains(errors[0] + errors[1], "SoftmaxCrossEntropyLoss"));
}

}  // namespace spool::testing::regression
