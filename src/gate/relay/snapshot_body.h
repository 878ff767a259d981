// The body of a shared answer: a chain of blocks that grows at its end, and that any number of cursors read
// at their own pace. The body owns the blocks. No I/O.
#pragma once

#include "lib/base/span.h"

// Also the most that one read gives, and so the size of one step of a view's work.
#define SNAPSHOT_BLOCK_SIZE (32 * KIB)

// Zeroed memory is an empty body.
struct snapshot_body {
    struct snapshot_block *first, *last;
    size_t memory; // of its blocks
};

// Zeroed memory stands at the start.
struct snapshot_cursor {
    struct snapshot_block *block;
    size_t offset;
};

// False when out of memory.
MUST_USE bool snapshot_body_add(struct snapshot_body *body, struct span bytes);
// The next piece, or the empty span if the cursor has caught up. It lasts until its block is dropped.
struct span snapshot_body_read(const struct snapshot_body *body, struct snapshot_cursor *cursor);
// Frees the blocks behind a cursor, which must be the only one left.
void snapshot_body_drop_read(struct snapshot_body *body, const struct snapshot_cursor *cursor);
void snapshot_body_free(struct snapshot_body *body);
