// Requests over time, in a fixed number of buckets that widen as the span of time grows.
// It allocates nothing.
#pragma once

#include "tools/logs/event.h"

#define TIMELINE_BUCKETS 120

// Zeroed memory is an empty one.
struct timeline {
    int64_t width; // in seconds; 0 while empty
    int64_t first, last;
    uint64_t counts[TIMELINE_BUCKETS][REQUEST_RESULT_COUNT]; // a ring
};

void timeline_add(struct timeline *timeline, int64_t time, enum request_result result, uint64_t count);
size_t timeline_length(const struct timeline *timeline);
// The counts of the bucket at `index` from the first, and the time at which it starts.
const uint64_t *timeline_bucket(const struct timeline *timeline, size_t index, int64_t *start);
