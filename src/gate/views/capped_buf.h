// A place to write to that takes only so much. It borrows its buffer.
#pragma once

#include "lib/base/buf.h"

struct capped_buf {
    struct buf *buf;
    size_t limit;    // on the buffer's length
    bool overflowed; // something did not fit; nothing has been added since
};

static inline void capped_add(struct capped_buf *capped, struct span bytes)
{
    capped->overflowed |= bytes.len > capped->limit - capped->buf->len;
    if (!capped->overflowed)
        buf_add(capped->buf, bytes);
}

// Starts `buf` anew.
static inline struct capped_buf capped_over(struct buf *buf, size_t limit)
{
    buf->len = 0;
    return (struct capped_buf){buf, limit, false};
}
