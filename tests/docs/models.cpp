// The pages on plans, training and files.
#include <atomic>
#include <iostream>

#include "devices/fake.hpp"
#include "page.hpp"
#include "support/aligned_memory.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

#include "training/3.inc"

// A language model as small as it can be, under the names that the manual uses.
Graph tiny_language_model() {
  const Var table = parameter(random_normal(1, {5, 2}), "table"),
            head = parameter(random_normal(2, {2304, 5}), "lm_head.weight");
  const Var weight = parameter(random_normal(3, {2, 2304}) / 100, "transformer.h.0.attn.c_attn.weight");
  const auto logits = [&](const Var& tokens, const Var& mask) {
    return matmul(matmul(gather(table, tokens * mask), weight), head);
  };
  return trace(logits, {{"input_ids", int64, {"batch", 3}}, {"attention_mask", int64, {"batch", 3}}});
}

struct CountingHeap {
  int blocks = 0;
};

void* heap_take(void* heap, std::size_t bytes, std::size_t alignment) {
  ++static_cast<CountingHeap*>(heap)->blocks;
  return allocate_aligned(bytes, alignment);
}

void heap_give(void* heap, void* memory) {
  --static_cast<CountingHeap*>(heap)->blocks;
  free_aligned(memory);
}

}  // namespace

TEST_CASE_FIXTURE(Page, "plans.md") {
  SUBCASE("1") {
    const Var w = parameter(zeros({4, 3})), b = parameter(zeros({3})), x = images;
#include "plans/1.inc"
    CHECK(loss.item() == doctest::Approx(std::log(3)));
  }
  SUBCASE("2") {
    const Graph graph = from_json(kExample);
    std::int64_t failed_node = -2;
#include "plans/2.inc"
    CHECK(failed_node == -2);
  }
  SUBCASE("3") {
    const Graph graph = trace([](const Var& x) { return -x; }, {{"x", float32, {2}}});
#include "plans/3.inc"
    CHECK(plan.parameters().empty());
  }
}

TEST_CASE_FIXTURE(Page, "training.md") {
  SUBCASE("1") {
#include "training/1.inc"
    CHECK(step(zeros({8, 3}, int64), labels).item() > 0);
  }
  SUBCASE("2") {
    const Module model;
    const Linear layer(model / "layer", 784, 3);
    const Function activate = leaky_relu(model / "activate"), disturb = gaussian_noise(model / "disturb");
    const auto forward = [&](const Var& x) { return activate(layer(disturb(x))); };
    const Tensor images = ones({8, 784});
    const NamedTensors data = {{"x", images}, {"target", labels}}, &validation = data;
    const TrainOptions options{.standard_loss = StandardLoss::cross_entropy, .epochs = 1};
#include "training/2.inc"
    CHECK(near(scores[0], scores[1]));
  }
  SUBCASE("4") {
    const Var logits = zeros({8, 3}), class_weights = ones({3});
#include "training/4.inc"
    CHECK(loss.item() == doctest::Approx(std::log(3)));
  }
}

TEST_CASE_FIXTURE(Page, "trainer.md") {
  SUBCASE("1") {
    save(classifier(), "model.json");
#include "trainer/1.inc"
    CHECK(load_tensors("changed.safetensors").size() == 2);
    CHECK(scores.shape() == Shape{8, 3});
  }
  SUBCASE("2") {
    const Var images = zeros({60000}), labels = zeros({60000});
    const int seed = 1, epoch = 0;
    std::int64_t seen = 0;
    const auto step = [&](const Var& x, const Var&) { seen += x.size(0); };
#include "trainer/2.inc"
    CHECK(seen == 60000);
  }
  SUBCASE("3") {
    Trainer trainer(classifier(), {.standard_loss = StandardLoss::cross_entropy});
    const NamedTensors data = {{"x", images}, {"target", labels}}, &validation = data;
    const std::atomic<bool> stop = false;
#include "trainer/3.inc"
    CHECK(finished);
  }
  SUBCASE("4") {
    const int steps = 3;
    int taken = 0;
    const auto train_step = [&] { return scalar(++taken); };
#include "trainer/4.inc"
    CHECK(taken == steps);
  }
  SUBCASE("5") {
    const Graph model = from_json(kExample);
    const NamedTensors data = {{"x", ones({4, 3})}};
#include "trainer/5.inc"
    CHECK(fs::exists("run.json"));
  }
}

TEST_CASE_FIXTURE(Page, "fine-tuning.md") {
  SUBCASE("1") {
    save_onnx(tiny_language_model(), "distilgpt2.onnx");
    const Tensor tokens = ones({2, 3}, int64);
    const NamedTensors data = {{"input_ids", tokens}, {"attention_mask", tokens}, {"target", tokens}};
#include "fine-tuning/1.inc"
    CHECK(near(load_onnx("merged.onnx")(tokens, tokens), lora.graph()(tokens, tokens)));
  }
  SUBCASE("2") {
    const Graph model = tiny_language_model();
    const Var tokens = ones({2, 3}, int64), mask = ones({2, 3}, int64);
#include "fine-tuning/2.inc"
    CHECK(near(logits[0], model(tokens, mask)));
  }
}

TEST_CASE_FIXTURE(Page, "narrow-weights.md") {
  SUBCASE("1") {
    save_onnx(tiny_language_model(), "model.onnx");
#include "narrow-weights/1.inc"
    CHECK(small.errors.size() == 1);
  }
  SUBCASE("2") {
#include "narrow-weights/2.inc"
    CHECK(near(y, matrix<float>({{1.64, -2.48}})));
  }
}

TEST_CASE_FIXTURE(Page, "onnx.md") {
  save_onnx(classifier(), "model.onnx");
  save_tensors({{"x", images}, {"target", labels}}, "train.npz");
#include "onnx/1.inc"
  CHECK(near(load_onnx("tuned.onnx")(images), model(images)));
}

TEST_CASE_FIXTURE(Page, "many-machines.md") {
  write("model.json", kExample);
  save_tensors({{"x", ones({4, 3})}}, "train.npz");
#include "many-machines/1.inc"
  CHECK(trainer.history().size() == 10);
}

TEST_CASE_FIXTURE(Page, "c-export.md") {
#include "c-export/1.inc"
  CHECK(names() == std::set<std::string>{"step.c", "step.h"});
}

TEST_CASE_FIXTURE(Page, "cuda.md") {
  const FakeDevices in_place_of_a_gpu;
#include "cuda/1.inc"
}

TEST_CASE_FIXTURE(Page, "data-files.md") {
  SUBCASE("1") {
    save_tensors({{"w", images}}, "model.safetensors");
#include "data-files/1.inc"
    CHECK(load_tensors("model.npz").size() == 2);
  }
  SUBCASE("2") {
    write("train-images-idx3-ubyte", std::string("\0\0\x08\x01\0\0\0\x01\xFF", 9));
#include "data-files/2.inc"
    CHECK(near(images, tensor<std::int32_t>({255})));
  }
  SUBCASE("3") {
    write("decay.csv", "time,count\n0,5\n1,\n");
#include "data-files/3.inc"
    CHECK(time.at({1}) == 1);
    CHECK(std::isnan(count.at({1})));
  }
}

TEST_CASE_FIXTURE(Page, "file-format.md") {
  save(
      trace([](const Var& x, const Var& mask) { return sum(x * mask); }, {{"x", float32, {2}}, {"mask", float32, {2}}}),
      "model.json");
  write("inputs.json", R"({"x": [1, 2]})");
  save_npy(tensor<float>({0, 1}), "mask.npy");
#include "file-format/1.inc"
  CHECK(loss.item() == 2);
}

TEST_CASE_FIXTURE(Page, "limits.md") {
#include "limits/1.inc"
  CHECK(file_limits().nodes == 100'000);
  set_file_limits({});
}

TEST_CASE_FIXTURE(Page, "embedding.md") {
  SUBCASE("1") {
    CountingHeap heap;
#include "embedding/1.inc"
    {
      const Tensor held = ones({100});
      CHECK(heap.blocks > 0);
    }
    set_allocator({});
    CHECK(heap.blocks == 0);
  }
  SUBCASE("2") {
    const Graph graph = tiny_language_model();
    const std::string model_bytes = to_onnx(graph), weight_bytes;
#include "embedding/2.inc"
    CHECK(to_json(same) == to_json(graph));
    CHECK(imported.parameters().size() == 3);
  }
}
