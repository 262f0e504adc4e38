// Every pointer of every function is made null in turn, and every handle is swapped for one of another kind.
#include <tuple>

#include "calls.hpp"

using namespace spool::testing;

namespace {

template <class T, class... Others>
constexpr bool kIsAmong = (std::is_same_v<std::remove_const_t<T>, Others> || ...);

template <class T>
constexpr bool kIsHandle =
    kIsAmong<T, spool_tensor, spool_graph, spool_plan, spool_workspace, spool_options, spool_trainer>;

// `good` are arguments that the function accepts, with null wherever that is allowed.
template <class... Parameters>
void spoil_pointers(spool_status (*function)(Parameters...), std::type_identity_t<Parameters>... good) {
  std::tuple<Parameters...> arguments(good...);
  const auto spoil = [&]<class T>(T& argument) {
    if constexpr (std::is_pointer_v<T>) {
      if (!argument) return;
      const T kept = std::exchange(argument, nullptr);
      CHECK(is_invalid(std::apply(function, arguments), " is null"));
      if constexpr (kIsHandle<std::remove_pointer_t<T>>) {
        const CTensor tensor = c_zeros({});
        const CGraph graph = c_graph(kExample);
        argument = kIsAmong<std::remove_pointer_t<T>, spool_tensor> ? reinterpret_cast<T>(*graph.list())
                                                                    : reinterpret_cast<T>(*tensor.list());
        CHECK(is_invalid(std::apply(function, arguments), " is not a spool_"));
      }
      argument = kept;
    }
  };
  std::apply([&](auto&... each) { (spoil(each), ...); }, arguments);
  REQUIRE(succeeds(std::apply(function, arguments)));
}

}  // namespace

TEST_CASE("null pointers and handles of the wrong kind give a status") {
  const Scratch folder;
  const std::string json = (folder / "graph.json").string(), onnx = (folder / "model.onnx").string();
  const char *batch = "batch", *w = "w";
  const std::int64_t shape[] = {2, 3};
  std::vector<float> values = kExampleInput;
  std::int64_t count = 0;
  std::int32_t number = 0;
  const std::int64_t* sizes = nullptr;
  const spool_port* port = nullptr;
  const spool_epoch* epoch = nullptr;
  void* data = nullptr;

  CTensor x, weights;
  spoil_pointers(spool_tensor_create, SPOOL_FLOAT32, shape, 2, values.data(), 24, x.out());
  spoil_pointers(spool_tensor_wrap, SPOOL_FLOAT32, shape, 2, values.data(), 24, x.out());
  spoil_pointers(spool_tensor_dtype, x, &number);
  spoil_pointers(spool_tensor_shape, x, &sizes, &number);
  spoil_pointers(spool_tensor_data, x, SPOOL_FLOAT32, &data, &count);

  CGraph graph, other;
  spoil_pointers(spool_graph_from_json, kExample.data(), kExample.size(), "{", 1, graph.out());
  spoil_pointers(spool_graph_save, graph, json.c_str(), 0);
  spoil_pointers(spool_graph_save_onnx, graph, onnx.c_str());
  spoil_pointers(spool_graph_load, json.c_str(), other.out());
  spoil_pointers(spool_graph_load_onnx, onnx.c_str(), other.out());
  const std::string model = contents(onnx);
  spoil_pointers(spool_graph_from_onnx, model.data(), model.size(), &w, &data, shape, 1, other.out());
  spoil_pointers(spool_graph_port_count, graph, SPOOL_INPUTS, &count);
  spoil_pointers(spool_graph_port, graph, SPOOL_INPUTS, 0, &port);
  spoil_pointers(spool_graph_get_parameter, graph, w, weights.out());
  spoil_pointers(spool_graph_set_parameter, graph, w, weights);
  spoil_pointers(spool_graph_evaluation, graph, other.out());
  spoil_pointers(spool_graph_differentiate, graph, nullptr, &w, 1, other.out());

  CPlan plan;
  spoil_pointers(spool_compile, graph, &batch, shape, 1, plan.out());
  spoil_pointers(spool_compile_for, graph, x.list(), 1, plan.out());
  spoil_pointers(spool_plan_port_count, plan, SPOOL_INPUTS, &count);
  spoil_pointers(spool_plan_port, plan, SPOOL_INPUTS, 0, &port);
  spoil_pointers(spool_plan_workspace_bytes, plan, &count);
  std::vector<char> memory(count);
  CWorkspace workspace;
  spoil_pointers(spool_workspace_create, plan, workspace.out());
  spoil_pointers(spool_workspace_wrap, plan, memory.data(), count, workspace.out());
  spoil_pointers(spool_run, workspace, x.list(), 1, c_zeros({}).list(), 1);

  COptions options;
  spoil_pointers(spool_options_create, options.out());
  spoil_pointers(spool_options_set_int, options, "epochs", 1);
  spoil_pointers(spool_options_set_double, options, "rate", 1);
  spoil_pointers(spool_options_set_string, options, "loss", "loss");
  spoil_pointers(spool_options_set_graph, options, "validation_graph", graph);

  CTrainer trainer;
  CHECK(is_invalid(spool_trainer_create(graph, reinterpret_cast<spool_options*>(*x.list()), trainer.out()),
                   "options is not a spool_options"));
  spoil_pointers(spool_trainer_create, graph, nullptr, trainer.out());
  spoil_pointers(spool_trainer_input_count, trainer, &count);
  spoil_pointers(spool_trainer_input, trainer, 0, &port);
  spoil_pointers(spool_trainer_set_data, trainer, SPOOL_TRAINING_DATA, "x", x);
  spoil_pointers(spool_trainer_train, trainer, nullptr, nullptr, nullptr);
  spoil_pointers(spool_trainer_epoch_count, trainer, &count);
  spoil_pointers(spool_trainer_epoch, trainer, 0, &epoch);
  spoil_pointers(spool_trainer_save_checkpoint, trainer, json.c_str());
  spoil_pointers(spool_trainer_resume, trainer, json.c_str());
}

TEST_CASE("a failure gives a null handle, freeing null is no error, and freeing the wrong kind does nothing") {
  const CTensor tensor = c_floats({1}, {});
  auto* graph = reinterpret_cast<spool_graph*>(*tensor.list());
  spool_graph_free(graph);
  CHECK(std::string(spool_last_error()) == "spool_graph_free: the handle is not a spool_graph");
  CHECK(floats_in(tensor) == std::vector<float>{1});

  CHECK(spool_graph_load(nullptr, &graph) == SPOOL_INVALID_ARGUMENT);
  CHECK(graph == nullptr);

  spool_tensor_free(nullptr);
  spool_graph_free(nullptr);
  spool_plan_free(nullptr);
  spool_workspace_free(nullptr);
  spool_options_free(nullptr);
  spool_trainer_free(nullptr);
  CHECK(std::string(spool_last_error()) == "spool_graph_load: path is null");
}
