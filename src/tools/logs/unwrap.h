// Finds the entries in one line of a log, whatever a container runtime, a shipper or a cloud has put around
// them. No I/O.
//
// One rule serves them all. The line's JSON is offered to the reader. If the reader does not know it, it is a
// wrapper, and what it holds is offered in turn: objects, items of lists, and strings that are lines
// themselves. Nothing inside an entry is ever offered, so a caller's text in an event stays text.
#pragma once

#include "lib/base/json.h"
#include "tools/logs/pieces.h"

#define ENTRY_SIZE_LIMIT (4 * MIB)
#define ENTRY_VALUE_LIMIT 100000

enum entry_kind {
    ENTRY_OTHER, // not of the reader's kind, so it may be a wrapper
    ENTRY_TAKEN,
    ENTRY_DAMAGED,
};

// The JSON is valid during the call only. It may be changed, unless the answer is ENTRY_OTHER.
typedef enum entry_kind entry_fn(void *context, cJSON *json);

// What a line turned out to hold. Where it holds several things, the last of these in order stands for it.
enum line_result {
    LINE_HAD_NO_ENTRY,
    LINE_WAS_READ, // an entry, a piece of one, or a message of the gate's own
    LINE_WAS_DAMAGED,
    LINE_WAS_TOO_LONG,
    LINE_RESULT_COUNT,
};

struct unwrapper {
    entry_fn *take;
    void *context;
    // Zero at first:
    struct split_lines pieces;
    bool has_found; // an entry, or a piece that may be of one
    bool out_of_memory;
};

enum line_result unwrap_line(struct unwrapper *unwrapper, struct span line);
// Drops the lines whose last piece never came, and returns how many of them had begun an entry.
size_t unwrap_drop_pieces(struct unwrapper *unwrapper);
