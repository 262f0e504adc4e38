// usage: decay decay.json OUT.json
//
// spool from C: trains level = start * exp(-rate * time) on samples, saves it, and runs the saved graph's derivative.
#include <inttypes.h>
#include <math.h>
#include <spool/spool.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSamples = 64, kProbes = 4 };
static const double kStart = 2.5;
static const double kRate = 0.7;

static void check(spool_status status) {
  if (status == SPOOL_OK) return;
  fprintf(stderr, "%s\n", spool_last_error());
  exit(EXIT_FAILURE);
}

static spool_tensor* wrap_vector(double* values, int64_t count) {
  spool_tensor* tensor;
  check(spool_tensor_wrap(SPOOL_FLOAT64, &count, 1, values, count * (int64_t)sizeof *values, &tensor));
  return tensor;
}

static int32_t show_epoch(void* stream, const spool_epoch* epoch) {
  if (epoch->epoch % 25 == 0) fprintf(stream, "epoch %3" PRId64 "  loss %.2e\n", epoch->epoch, epoch->loss);
  return 0;
}

static void train(spool_graph* model) {
  double times[kSamples], levels[kSamples];
  for (int i = 0; i < kSamples; ++i) {
    times[i] = 4.0 * i / kSamples;
    levels[i] = kStart * exp(-kRate * times[i]);
  }
  spool_tensor* time = wrap_vector(times, kSamples);
  spool_tensor* level = wrap_vector(levels, kSamples);

  spool_options* options;
  check(spool_options_create(&options));
  check(spool_options_set_string(options, "standard_loss", "mse"));
  check(spool_options_set_double(options, "rate", 0.05));
  check(spool_options_set_int(options, "batch", 16));
  check(spool_options_set_int(options, "epochs", 100));

  spool_trainer* trainer;
  check(spool_trainer_create(model, options, &trainer));
  check(spool_trainer_set_data(trainer, SPOOL_TRAINING_DATA, "time", time));
  check(spool_trainer_set_data(trainer, SPOOL_TRAINING_DATA, "target", level));
  check(spool_trainer_train(trainer, NULL, show_epoch, stdout));

  spool_trainer_free(trainer);
  spool_options_free(options);
  spool_tensor_free(level);
  spool_tensor_free(time);
}

// The distances of the model's slopes from those of the true curve, added up.
static double slope_error(const spool_graph* model) {
  spool_graph* derivative;
  spool_plan* plan;
  spool_workspace* workspace;
  check(spool_graph_differentiate(model, "level", (const char*[]){"time"}, 1, &derivative));
  check(spool_compile(derivative, (const char*[]){"samples"}, (int64_t[]){kProbes}, 1, &plan));
  check(spool_workspace_create(plan, &workspace));

  double times[kProbes] = {0, 1, 2, 5}, levels[kProbes], slopes[kProbes];
  spool_tensor* input = wrap_vector(times, kProbes);
  spool_tensor* outputs[] = {wrap_vector(levels, kProbes), wrap_vector(slopes, kProbes)};
  check(spool_run(workspace, &input, 1, outputs, 2));  // This can repeat, with no allocation.

  double error = 0;
  for (int i = 0; i < kProbes; ++i) {
    printf("time %g  level %.4f  slope %.4f\n", times[i], levels[i], slopes[i]);
    error += fabs(slopes[i] + kRate * kStart * exp(-kRate * times[i]));
  }

  spool_tensor_free(outputs[1]);
  spool_tensor_free(outputs[0]);
  spool_tensor_free(input);
  spool_workspace_free(workspace);
  spool_plan_free(plan);
  spool_graph_free(derivative);
  return error;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: decay decay.json OUT.json\n");
    return 2;
  }
  spool_graph* model;
  check(spool_graph_load(argv[1], &model));
  train(model);
  check(spool_graph_save(model, argv[2], 0));
  spool_graph_free(model);

  check(spool_graph_load(argv[2], &model));
  const double error = slope_error(model);
  spool_graph_free(model);
  printf("the slopes are off by %.1e in all\n", error);
  return error < 1e-4 ? EXIT_SUCCESS : EXIT_FAILURE;
}
