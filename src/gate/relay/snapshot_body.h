// The body of a shared answer: a chain of blocks that grows at its end, and that any number of cursors read
// at their own pace. The body owns the blocks. No I/O.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/table.h"

// Also the most that one read gives, and so the size of one step of a view's work.
#define SNAPSHOT_BLOCK_SIZE (32 * KIB)

// Zeroed memory is an empty body.
struct snapshot_body {
    struct snapshot_block *first, *last;
    size_t memory;      // of its blocks and its views
    struct table views; // by namespace
    size_t views_memory;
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
// The same for a whole body of Prometheus text, less most samples of other namespaces. It reads several
// blocks at once, and the piece lasts until the next call.
struct span snapshot_body_sift(struct snapshot_body *body, struct snapshot_cursor *cursor,
                               struct span namespace);
// A namespace's finished view can be kept beside a whole body, for the next who asks for it. Together the
// views take at most an eighth of the body's size, and this one at most `room`. Finding none gives the empty
// span.
void snapshot_body_keep_view(struct snapshot_body *body, struct span namespace, struct span view,
                             size_t room);
struct span snapshot_body_find_view(const struct snapshot_body *body, struct span namespace);
// Frees the blocks behind a cursor, which must be the only one left.
void snapshot_body_drop_read(struct snapshot_body *body, const struct snapshot_cursor *cursor);
void snapshot_body_free(struct snapshot_body *body);
