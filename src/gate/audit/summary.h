// Counts like refusals, so that one event can stand for them all. A summary says only what is true of every
// refusal in it: a field on which they differ is left out. It owns copies of what it keeps. No I/O.
//
// Memory is bounded by counting more coarsely. Refusals are alike if they share
//   1. party, route, outcome, method, node and path: all that `rbac suggest` needs;
//   2. once that party has used its share: party, route and outcome;
//   3. once most of the memory is used: route and outcome;
//   4. once all of it is: the outcome.
#pragma once

#include "lib/base/table.h"
#include "lib/formats/event.h"

// Zeroed memory with a limit is ready.
struct summaries {
    size_t limit, held; // in bytes
    struct table table;
};

// How and where a refusal would have been written. Only refusals that agree on it share a summary.
struct delivery {
    enum audit_level level;
    unsigned sinks; // a bit for each
};

// False if it could not be counted, for want of memory.
MUST_USE bool summaries_add(struct summaries *summaries, const struct audit_event *refusal,
                            struct delivery delivery);

typedef void summary_writer(void *context, const struct audit_event *summary, struct delivery delivery);
// Hands each summary to `write`, unless that is NULL, and frees it.
void summaries_drain(struct summaries *summaries, summary_writer *write, void *context);
