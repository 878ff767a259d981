// Checks the lines that a gate sends before any is stored, so that a gate can add only to its own node's
// evidence, and only at the end. No I/O.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

// How much of a gate's file there is.
struct extent {
    uint64_t size, lines;
    bool is_complete; // it is a recording, and has its last line
};

// Both take whole lines, and move `extent` past them.
MUST_USE bool batch_read_recording(struct span lines, struct span node, struct span id, struct extent *extent,
                                   struct error *error);
// Appends a row to `rows` for each event of a session.
MUST_USE bool batch_read_events(struct span lines, struct span node, struct extent *extent, struct buf *rows,
                                struct error *error);
