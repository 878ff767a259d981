// What the collector does on the volume of its own accord: it writes the rows of unrecorded sessions, removes
// the days that are past the retention, and measures the room.
#pragma once

#include "gate/collect/answer.h"

// NULL when out of memory.
struct upkeep *upkeep_new(struct store *store);
// After jobs_finish. Accepts NULL.
void upkeep_free(struct upkeep *upkeep);
// For witness_options.unrecorded, with the upkeep as the context.
void upkeep_add_row(void *context, struct span row);
void upkeep_write_metrics(const struct upkeep *upkeep, struct buf *out);
