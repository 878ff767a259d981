// How --memory-limit is divided. No I/O.
#pragma once

#include "lib/base/compiler.h"

// Below this, the fixed parts leave too little, and the limit cannot be promised.
#define LEAST_MEMORY_LIMIT (32 * MIB)

struct memory_plan {
    size_t audit;  // the queues of the audit sinks
    size_t budget; // all that callers can make the gate hold; see net/party_memory.h
    // These come out of the budget as they are used. They are the gate's own, so each has a bound.
    size_t cache_table;      // each of the six tables of answers to reviews
    size_t idle_connections; // to the upstream, as a count
    size_t snapshots, largest_snapshot;
    // What one recorded tunnel may queue, which its caller pays for.
    size_t recording_backlog;
};

struct memory_plan memory_plan_for(size_t limit);
