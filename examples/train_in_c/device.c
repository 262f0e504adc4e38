/* Learns which points lie inside a circle. It links the exported step and libm, and nothing of spool. */
#include <stdio.h>

#include "step.h"

/* Stands in for a sensor, with readings in [-1, 1). */
static float measure(void) {
  static uint32_t state = 1;
  state = state * 1664525u + 1013904223u;
  return (float)(state >> 8) * 0x1p-23f - 1;
}

int main(void) {
  float points[STEP_IN_POINTS_SIZE], loss = 0, recent = 0;
  int64_t labels[STEP_IN_LABELS_SIZE];
  for (int step = 1; step <= 1000; ++step) {
    for (int i = 0; i < STEP_IN_LABELS_SIZE; ++i) {
      const float x = points[2 * i] = measure(), y = points[2 * i + 1] = measure();
      labels[i] = x * x + y * y < 0.6f;
    }
    if (step_run(points, labels, &loss) != STEP_OK) return 1;
    recent = 0.95f * recent + 0.05f * loss;
    if (step % 200 == 0) printf("step %d: loss %.3f\n", step, recent);
  }
  printf("the first weight is now %.3f, and the arena has %d bytes\n", step_param_hidden_weight[0], STEP_ARENA_BYTES);
  return recent < 0.1f ? 0 : 1;
}
