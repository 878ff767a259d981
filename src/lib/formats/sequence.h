// An audit event's place among those of one run of a gate, from which a reader can tell what is missing.
// It is written as GATE/START/NUMBER/SENSITIVE, such as node-a/2026-01-02T04:43:07.367018Z/17/3+1. No I/O.
#pragma once

#include "lib/base/buf.h"

struct sequence {
    struct span gate, start; // the gate's name, and when its process started; together they name the run
    uint64_t number;         // counts from 1, and is the same in every sink
    // The numbers from here up to `number` were not for this sink, because refusals went into a summary in
    // some sinks and not in others. If there are any, NUMBER is written as FIRST-NUMBER.
    uint64_t first;
    // So that a sink with only the sensitive events can be checked too. "+1" says that this is one.
    uint64_t sensitive_before;
    bool is_sensitive;
};

// A mark is an event that stands for no request. It has the number that the next event would get, and so
// shows how many came before it where no later event does.
#define MARK_DROPPED "dropped" // a sink works again, and the last events before this were dropped
#define MARK_STOPPED "stopped" // the run is over
// From its first timestamp to its second, an inline gate's kubelet could be reached without passing a gate.
#define MARK_UNGUARDED "unguarded"

// A gate's name needs no escape in JSON, in YAML or on a terminal.
bool sequence_name_may_hold(char byte);
void sequence_write(struct buf *out, const struct sequence *sequence);
// The result borrows from `text`.
MUST_USE bool sequence_parse(struct span text, struct sequence *sequence);
