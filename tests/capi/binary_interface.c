// What programs built against earlier headers rely on. This compiles as strict C99, and only while none of it changes.
#include <spool/spool.h>

#define PINNED(name, condition) typedef char pinned_##name[(condition) ? 1 : -1]
#define AT(type, member, offset) (offsetof(type, member) == (offset))

PINNED(statuses, SPOOL_OK == 0 && SPOOL_ERROR == 1 && SPOOL_INVALID_ARGUMENT == 2 && SPOOL_OUT_OF_MEMORY == 3 &&
                     SPOOL_NOT_COMPILABLE == 4 && SPOOL_DIVERGED == 5 && SPOOL_CANCELLED == 6);
PINNED(types, SPOOL_FLOAT32 == 1 && SPOOL_FLOAT64 == 2 && SPOOL_INT32 == 3 && SPOOL_INT64 == 4 && SPOOL_BOOL == 5);
PINNED(port_kinds, SPOOL_INPUTS == 1 && SPOOL_OUTPUTS == 2 && SPOOL_PARAMETERS == 3);
PINNED(data_kinds, SPOOL_TRAINING_DATA == 1 && SPOOL_VALIDATION_DATA == 2);
PINNED(flags, SPOOL_SAVE_SINGLE_FILE == 1);

PINNED(port, AT(spool_port, name, 0) && AT(spool_port, shape, sizeof(void*)) &&
                 AT(spool_port, size_names, 2 * sizeof(void*)) && AT(spool_port, rank, 3 * sizeof(void*)) &&
                 AT(spool_port, dtype, 3 * sizeof(void*) + 4));
PINNED(step,
       AT(spool_step, epoch, 0) && AT(spool_step, step, 8) && AT(spool_step, steps, 16) && AT(spool_step, loss, 24));
PINNED(epoch, AT(spool_epoch, epoch, 0) && AT(spool_epoch, step, 8) && AT(spool_epoch, loss, 16) &&
                  AT(spool_epoch, validation_loss, 24));
