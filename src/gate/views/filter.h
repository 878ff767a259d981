// What the parts of one view share: its options, where its output goes, and its first failure. The view owns
// this struct, and `out` is valid only during one call to the view.
#pragma once

#include "gate/views/options.h"
#include "lib/base/buf.h"

#define OUT_OF_MEMORY "out of memory"
#define TRUNCATED "the body is cut short or ends in malformed text"
#define UNEXPECTED_TYPE "a JSON value of an unexpected type"
#define AMBIGUOUS_NAME "a JSON member name with two readings"

struct filter {
    struct view_options options;
    struct buf *out;
    bool wrote_item;
    uint64_t devices_matched; // by VIEW_DEVICE_LIST, on and off the page that it writes
    const char *error;        // the first failure; work may go on after it, but its output is thrown away
};

// Always false.
static inline bool filter_fail(struct filter *filter, const char *why)
{
    if (!filter->error)
        filter->error = why;
    return false;
}

// Call before writing each element of the output's list.
static inline void filter_start_item(struct filter *filter)
{
    if (filter->wrote_item)
        buf_add_char(filter->out, ',');
    filter->wrote_item = true;
}

// Empties a buffer. If an unusually large pod or line made it grow, the memory goes too, so that the view is
// not charged for it to the end of the body.
static inline void empty_and_shrink(struct buf *buf)
{
    buf->len = 0;
    if (buf->capacity > 16 * KIB && !buf->failed)
        buf_free(buf);
}
