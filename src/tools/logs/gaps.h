// Finds the events that are missing from a set of logs, by the numbers that each run of a gate gives them.
// The events may come in any order, any number of times, and from any of the gate's sinks.
#pragma once

#include "lib/base/identity.h"
#include "lib/base/table.h"
#include "tools/logs/event.h"
#include "tools/logs/selection.h"
#include "tools/output/emit.h"

// Events of one run that follow one another, and are in no input. Times are in seconds.
struct event_gap {
    const struct gate_run *run;
    uint64_t count;     // 0 where a run just breaks off, so that nobody can know
    uint64_t sensitive; // of `count`, those of allowed sensitive requests
    int64_t from, to;
};

// Zeroed memory is ready.
struct gaps {
    // What the reader's user asked about. Other gaps are left out.
    bool only_sensitive;
    const struct selection *selection; // or NULL

    struct table runs;
    size_t held;     // in bytes
    bool overflowed; // so that nothing can be said

    // Set by gaps_finish:
    struct buf found; // of struct event_gap
    uint64_t missing;
    // Of runs for which the input has only sensitive events, as a sensitive log does: their other events.
    uint64_t not_given;
    // Of struct event_gap, without counts: when an inline gate's node was open, so that calls left no event.
    struct buf unguarded;
};

void gaps_add(struct gaps *gaps, const struct log_event *event);
void gaps_finish(struct gaps *gaps);
// Sentences, one on each line, or nothing if no event is missing.
void gaps_describe(const struct gaps *gaps, struct buf *out);
// The members missingEvents, eventsNotGiven, gaps and unguarded.
void gaps_emit(struct emitter *emitter, const struct gaps *gaps);
void gaps_free(struct gaps *gaps);
