// Finds the records in one line of a log, whatever a container runtime, a shipper or a cloud has put around
// them. No I/O.
//
// One rule serves them all. The line's JSON is offered to the reader. If the reader does not know it, it is a
// wrapper, and what it holds is offered in turn: objects, items of lists, and strings that are lines
// themselves. Nothing inside a record is ever offered, so a caller's text in an event stays text.
#pragma once

#include "lib/base/json.h"
#include "tools/logs/pieces.h"

#define RECORD_SIZE_LIMIT (4 * MIB)
#define RECORD_VALUE_LIMIT 100000

// Valid during the call only.
struct record {
    const cJSON *json;
    struct span text; // as its writer wrote it; empty if a wrapper holds it as an object
};

enum record_kind {
    RECORD_OTHER, // not of the reader's kind, so it may be a wrapper
    RECORD_TAKEN,
    RECORD_DAMAGED,
};

typedef enum record_kind record_fn(void *context, const struct record *record);

// What a line turned out to hold. Where it holds several things, the last of these in order stands for it.
enum line_result {
    LINE_HAD_NO_RECORD,
    LINE_WAS_READ, // a record, a piece of one, or a message of the gate's own
    LINE_WAS_DAMAGED,
    LINE_WAS_TOO_LONG,
    LINE_RESULT_COUNT,
};

struct unwrapper {
    record_fn *take;
    void *context;
    // Zero at first:
    struct pieces pieces;
    bool out_of_memory;
};

enum line_result unwrap_line(struct unwrapper *unwrapper, struct span line);
// Drops the lines whose last piece never came, and returns how many of them had begun a record.
size_t unwrap_drop_pieces(struct unwrapper *unwrapper);
