// spool's C interface, in C99. docs/c-interface.md is the manual.
//
// These rules hold wherever a function does not say otherwise.
//
// Errors     A function gives SPOOL_OK, or another status with a message in spool_last_error(). A function that
//            fails sets the handle that it would have made to null, and leaves its other results alone.
// Ownership  A handle that comes back through `out` is the caller's, to pass to its _free function, which also takes
//            null. Handles keep what they need of each other, so they can be freed in any order. Strings, arrays and
//            bytes are only borrowed for the call.
// Threads    Any thread may use any handle. Calls that take it as const may overlap. A call that takes it as non-const,
//            and so freeing it, needs it alone.
// Arguments  No pointer may be null, except an array whose count is 0. Strings are UTF-8, and end with a null.
#ifndef SPOOL_SPOOL_H
#define SPOOL_SPOOL_H

#include <spool/detail/compiler.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Rises whenever this header gains something. Nothing in it is ever removed or changed.
#define SPOOL_INTERFACE_VERSION 2

/// Later versions may add statuses, so treat any that is not SPOOL_OK as a failure.
typedef int32_t spool_status;
enum {
  SPOOL_OK = 0,
  /// The data is invalid: a bad file, a name, type or shape that does not fit, or bad values in a run.
  SPOOL_ERROR = 1,
  /// The call itself is wrong: a null pointer, a handle of another kind, a bad index, count or constant.
  SPOOL_INVALID_ARGUMENT = 2,
  SPOOL_OUT_OF_MEMORY = 3,
  /// The graph's shapes are not fixed by what was given.
  SPOOL_NOT_COMPILABLE = 4,
  /// Training met a NaN or an infinity, and is back in its last finite state.
  SPOOL_DIVERGED = 5,
  /// A callback stopped the training, which can go on.
  SPOOL_CANCELLED = 6
};

/// The elements are float, double, int32_t, int64_t, bytes that hold 0 or 1, the two 16-bit floats as the bits of
/// a uint16_t, int8_t, or uint8_t.
typedef int32_t spool_dtype;
enum {
  SPOOL_FLOAT32 = 1,
  SPOOL_FLOAT64 = 2,
  SPOOL_INT32 = 3,
  SPOOL_INT64 = 4,
  SPOOL_BOOL = 5,
  SPOOL_FLOAT16 = 6,
  SPOOL_BFLOAT16 = 7,
  SPOOL_INT8 = 8,
  SPOOL_UINT8 = 9
};

/// One of the three lists of ports that a graph or a plan has. Parameters are sorted by name.
typedef int32_t spool_port_kind;
enum { SPOOL_INPUTS = 1, SPOOL_OUTPUTS = 2, SPOOL_PARAMETERS = 3 };

/// One of a trainer's two sets of data.
typedef int32_t spool_data_kind;
enum { SPOOL_TRAINING_DATA = 1, SPOOL_VALIDATION_DATA = 2 };

/// A flag for spool_graph_save().
enum { SPOOL_SAVE_SINGLE_FILE = 1 };

/// A row-major array.
typedef struct spool_tensor spool_tensor;
/// A recorded function, with its parameters.
typedef struct spool_graph spool_graph;
/// A graph that is compiled for fixed sizes.
typedef struct spool_plan spool_plan;
/// The memory for one run of a plan at a time.
typedef struct spool_workspace spool_workspace;
/// The options of a trainer.
typedef struct spool_options spool_options;
/// Trains a graph by minibatch.
typedef struct spool_trainer spool_trainer;

// spool allocates the next three structs and returns pointers to them, so that later versions can append fields.

/// An input, output or parameter. It is owned by the handle that returned it, and is valid while that handle lives.
typedef struct spool_port {
  /// Its name in the graph.
  const char* name;
  /// For each axis: its size, or -1 where that is not fixed.
  const int64_t* shape;
  /// For each axis: null where the size is fixed, or its name, or "?" for a size that is computed at run time.
  const char* const* size_names;
  /// The number of axes.
  int32_t rank;
  /// The type of its elements.
  spool_dtype dtype;
} spool_port;

/// Where training stands after a step.
typedef struct spool_step {
  /// Counted from 1.
  int64_t epoch;
  /// The steps taken so far.
  int64_t step;
  /// The steps that all the epochs have.
  int64_t steps;
  /// The mean over this epoch's rows so far.
  double loss;
} spool_step;

/// A finished epoch.
typedef struct spool_epoch {
  /// Counted from 1.
  int64_t epoch;
  /// The steps taken by its end.
  int64_t step;
  /// The mean over its rows.
  double loss;
  /// NaN if there is no validation data.
  double validation_loss;
} spool_epoch;

/// A callback returns 0 to continue, and anything else to cancel. The struct is valid until it returns. It must return
/// normally, and not call longjmp or end the thread.
typedef int32_t (*spool_step_callback)(void* context, const spool_step* step);
/// The same, called after each epoch.
typedef int32_t (*spool_epoch_callback)(void* context, const spool_epoch* epoch);

/// Gives memory at a multiple of `alignment`, which is a power of two, or else null.
typedef void* (*spool_allocate_function)(void* context, size_t bytes, size_t alignment);
/// Frees that memory, given the same size and alignment.
typedef void (*spool_deallocate_function)(void* context, void* memory, size_t bytes, size_t alignment);

SPOOL_API_BEGIN

// ---- The library. Any thread may call these at any time.

/// The release, such as "1.2.0". The string lasts for ever.
const char* spool_version(void);
/// The SPOOL_INTERFACE_VERSION that the library was built with.
int32_t spool_interface_version(void);

/// Why this thread's latest failure happened, or "" if it has had none. The string belongs to the thread, and changes
/// with its next failure.
const char* spool_last_error(void);

/// Lets large operators use `count` threads, the caller's included. The default is 1, which starts none. A plan splits
/// its work for the count at the time of compiling.
spool_status spool_set_threads(int32_t count);
/// The count that was last set.
int32_t spool_threads(void);
/// The cores that this process may run on.
int32_t spool_available_cores(void);

/// Sets the allocator for tensors and workspaces. Two null functions restore the default. Any thread may call the
/// functions. They and `context`, which may be null, must stay valid until all their memory has been freed.
spool_status spool_set_allocator(spool_allocate_function allocate, spool_deallocate_function deallocate, void* context);
/// Gives back the memory that this thread keeps for reuse. A thread that ends does so by itself.
void spool_release_cached_memory(void);

// ---- Tensors, which are row-major with no gaps. `bytes` is the exact size of the elements at `data`.

/// A copy of `data`. If that is null and `bytes` is 0, a tensor of zeros.
spool_status spool_tensor_create(spool_dtype dtype, const int64_t* shape, int32_t rank, const void* data, int64_t bytes,
                                 spool_tensor** out);
/// A tensor over the caller's memory, which must be aligned for its type. The caller still owns the memory, which must
/// outlive the tensor and any trainer that has it as data. spool writes to it only as an output of spool_run().
spool_status spool_tensor_wrap(spool_dtype dtype, const int64_t* shape, int32_t rank, void* data, int64_t bytes,
                               spool_tensor** out);
/// Frees a tensor, but not the memory that it wraps.
void spool_tensor_free(spool_tensor* tensor);

/// The type of the elements.
spool_status spool_tensor_dtype(const spool_tensor* tensor, spool_dtype* dtype);
/// The shape is owned by the tensor, and is valid while the tensor lives.
spool_status spool_tensor_shape(const spool_tensor* tensor, const int64_t** shape, int32_t* rank);
/// The elements and their number, if the type is `expected`. The address is valid while the tensor lives. Do not read
/// the elements while a call writes the tensor, or write them while a call uses it.
spool_status spool_tensor_data(const spool_tensor* tensor, spool_dtype expected, void** data, int64_t* count);

// ---- Graphs.
//
// A graph shares its parameters with the graphs, plans and trainers that are made from it. While one call writes them,
// no other may use any of those handles. The writers are spool_graph_set_parameter(), spool_trainer_train(),
// spool_trainer_resume(), and spool_run() on a graph that updates its own parameters.

/// Reads a JSON graph file, with its side file if it has one.
spool_status spool_graph_load(const char* path, spool_graph** out);
/// Imports an ONNX model, with any external data that lies in its folder.
spool_status spool_graph_load_onnx(const char* path, spool_graph** out);
/// Reads a JSON graph file from memory. `side_file_bytes` is 0 if it has no side file.
spool_status spool_graph_from_json(const void* json, int64_t json_bytes, const void* side_file, int64_t side_file_bytes,
                                   spool_graph** out);
/// Imports an ONNX model from memory. For each of its `files` of external data, which most models do not have, give
/// the location that the model names, the contents and their size.
spool_status spool_graph_from_onnx(const void* model, int64_t model_bytes, const char* const* locations,
                                   const void* const* contents, const int64_t* content_bytes, int64_t files,
                                   spool_graph** out);
/// Frees a graph. Its plans and trainers go on working.
void spool_graph_free(spool_graph* graph);

/// Writes a JSON graph file, atomically. Large tensors go to a side file, unless `flags` is SPOOL_SAVE_SINGLE_FILE.
spool_status spool_graph_save(const spool_graph* graph, const char* path, uint32_t flags);
/// Exports an ONNX model, atomically.
spool_status spool_graph_save_onnx(const spool_graph* graph, const char* path);

/// The length of one of the three lists.
spool_status spool_graph_port_count(const spool_graph* graph, spool_port_kind kind, int64_t* count);
/// The port belongs to the graph.
spool_status spool_graph_port(const spool_graph* graph, spool_port_kind kind, int64_t index, const spool_port** port);

/// A copy of a parameter's value.
spool_status spool_graph_get_parameter(const spool_graph* graph, const char* name, spool_tensor** out);
/// Copies in a value of the same type and shape. Plans that are already compiled see it.
spool_status spool_graph_set_parameter(spool_graph* graph, const char* name, const spool_tensor* value);

/// A graph with the same inputs and parameters, whose outputs are the value `of` and then the gradient of its sum for
/// each input or parameter in `wrt`, named like "w_grad". A null `of` means the only output, and an empty `wrt` the
/// float parameters, in the order of the file.
spool_status spool_graph_differentiate(const spool_graph* graph, const char* of, const char* const* wrt, int64_t count,
                                       spool_graph** out);

/// The graph in evaluation mode, on the same parameters: dropout is off, and batch norm uses its running statistics.
spool_status spool_graph_evaluation(const spool_graph* graph, spool_graph** out);

// ---- Plans. A plan never changes, so threads can share one, each with its own workspace.

/// Compiles a graph, with a number for each of its named sizes.
spool_status spool_compile(const spool_graph* graph, const char* const* size_names, const int64_t* sizes, int64_t count,
                           spool_plan** out);
/// Compiles a graph for inputs like these. An input whose elements decide a shape is fixed at a copy of its example.
spool_status spool_compile_for(const spool_graph* graph, spool_tensor* const* examples, int64_t count,
                               spool_plan** out);
/// Frees a plan. Its workspaces go on working.
void spool_plan_free(spool_plan* plan);

/// The length of one of the three lists.
spool_status spool_plan_port_count(const spool_plan* plan, spool_port_kind kind, int64_t* count);
/// The port belongs to the plan, and has every size fixed.
spool_status spool_plan_port(const spool_plan* plan, spool_port_kind kind, int64_t index, const spool_port** port);
/// The memory that spool_workspace_wrap() needs.
spool_status spool_plan_workspace_bytes(const spool_plan* plan, int64_t* bytes);

/// The memory for one run of `plan` at a time.
spool_status spool_workspace_create(const spool_plan* plan, spool_workspace** out);
/// A workspace in the caller's memory, at any alignment. The caller still owns the memory, which must outlive it.
spool_status spool_workspace_wrap(const spool_plan* plan, void* memory, int64_t bytes, spool_workspace** out);
/// Frees a workspace, but not the memory that it wraps.
void spool_workspace_free(spool_workspace* workspace);

/// Runs the workspace's plan, with a tensor of the planned type and shape for each input and output. It only reads the
/// inputs, so threads can share them. The outputs overlap nothing else, except that a KV cache may be both an input and
/// the output that scatters into it. A run that succeeds neither allocates nor locks, with the exceptions in
/// docs/plans.md. After one that fails, the outputs hold nothing of use.
spool_status spool_run(spool_workspace* workspace, spool_tensor* const* inputs, int64_t input_count,
                       spool_tensor* const* outputs, int64_t output_count);

// ---- A trainer's options, by name. docs/c-interface.md lists them. spool_trainer_create() checks their ranges.

/// Options that hold the defaults.
spool_status spool_options_create(spool_options** out);
/// Frees the options.
void spool_options_free(spool_options* options);

/// Sets an option that is a whole number. An unknown name gives SPOOL_INVALID_ARGUMENT, and lists the known ones.
spool_status spool_options_set_int(spool_options* options, const char* name, int64_t value);
/// The same for a real number.
spool_status spool_options_set_double(spool_options* options, const char* name, double value);
/// The same for a string.
spool_status spool_options_set_string(spool_options* options, const char* name, const char* value);
/// The same for a graph.
spool_status spool_options_set_graph(spool_options* options, const char* name, const spool_graph* value);

// ---- The trainer.

/// A trainer of the graph's own parameters, so the graph holds the result. It copies the options; null gives the
/// defaults.
spool_status spool_trainer_create(const spool_graph* graph, const spool_options* options, spool_trainer** out);
/// Frees a trainer. Its graph keeps what was learned.
void spool_trainer_free(spool_trainer* trainer);

/// The data that training needs: the inputs that the loss depends on, and a standard loss's target.
spool_status spool_trainer_input_count(const spool_trainer* trainer, int64_t* count);
/// The port belongs to the trainer.
spool_status spool_trainer_input(const spool_trainer* trainer, int64_t index, const spool_port** port);

/// Sets all the rows of one of those inputs, replacing any earlier data. The trainer shares the elements, and does not
/// copy them.
spool_status spool_trainer_set_data(spool_trainer* trainer, spool_data_kind kind, const char* name,
                                    const spool_tensor* data);

/// Trains until the epochs are done. After SPOOL_CANCELLED, a further call goes on. The callbacks and `context` may be
/// null. They run on the calling thread, after each step and each epoch, and may make any call that takes the trainer
/// or its graph as const.
spool_status spool_trainer_train(spool_trainer* trainer, spool_step_callback on_step, spool_epoch_callback on_epoch,
                                 void* context);

/// The finished epochs, those before a checkpoint included.
spool_status spool_trainer_epoch_count(const spool_trainer* trainer, int64_t* count);
/// The record is owned by the trainer, and is valid until the trainer next ends an epoch or resumes.
spool_status spool_trainer_epoch(const spool_trainer* trainer, int64_t index, const spool_epoch** epoch);

/// Writes the parameters, the optimiser's state and the position, atomically.
spool_status spool_trainer_save_checkpoint(const spool_trainer* trainer, const char* path);
/// Restores those from a checkpoint. If that is of another graph or other options, it fails and changes nothing.
spool_status spool_trainer_resume(spool_trainer* trainer, const char* path);

SPOOL_API_END

#ifdef __cplusplus
}
#endif

#endif
