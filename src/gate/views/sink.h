// A place to write to that takes only so much. It borrows its buffer.
#pragma once

#include "lib/base/buf.h"

struct sink {
    struct buf *buf;
    size_t limit;    // on the buffer's length
    bool overflowed; // something did not fit; nothing has been added since
};

static inline void sink_add(struct sink *sink, struct span bytes)
{
    sink->overflowed |= bytes.len > sink->limit - sink->buf->len;
    if (!sink->overflowed)
        buf_add(sink->buf, bytes);
}

// A sink that starts `buf` anew.
static inline struct sink sink_over(struct buf *buf, size_t limit)
{
    buf->len = 0;
    return (struct sink){buf, limit, false};
}
