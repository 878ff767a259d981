// Asks the collector for whom the API server opens a session. The collector is never in the way: without its
// answer in time, the name is unknown.
#pragma once

#include "gate/upstream/collector.h"
#include "lib/base/identity.h"

// It lives inside its owner, who zeroes it and sets `done`.
struct naming {
    void (*done)(struct naming *naming);

    const char *result;      // "named", "ambiguous", "unknown" or "unasked"; NULL until `done`
    struct identity *person; // only if named
    struct buf candidates;   // only if ambiguous, for people to read

    struct collector_link *collector;
    struct transfer *transfer;
};

// `target` is the session's path and query. Calls `done` once, perhaps before it returns.
void naming_start(struct naming *naming, struct collector_link *collector, struct party *party,
                  const char *audit_id, struct span target);
// Both are safe on zeroed memory.
void naming_cancel(struct naming *naming);
void naming_free(struct naming *naming);

// Sets the result from the body of a 200. No I/O.
void naming_read_answer(struct naming *naming, struct span body);
