// A growing byte buffer; zeroed memory is an empty one. A failed allocation sets `failed` and makes later
// additions do nothing, so a writer checks once, at the end.
#pragma once

#include "lib/base/span.h"

struct buf {
    char *data;
    size_t len, capacity;
    bool failed;
    bool secret; // wipe the bytes whenever they are moved, cleared or freed
};

#define AUTO_BUF __attribute__((cleanup(buf_free)))

// Makes room for `extra` more bytes and a NUL.
MUST_USE bool buf_reserve(struct buf *buf, size_t extra);

static inline void buf_add(struct buf *buf, struct span bytes)
{
    bool fits = buf->data && !buf->failed && bytes.len < buf->capacity - buf->len;
    if (bytes.len > 0 && (fits || buf_reserve(buf, bytes.len))) {
        memcpy(buf->data + buf->len, bytes.ptr, bytes.len);
        buf->len += bytes.len;
    }
}

static inline void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, span_of(text));
}

static inline void buf_add_char(struct buf *buf, char byte)
{
    buf_add(buf, (struct span){&byte, 1});
}

static inline struct span buf_span(const struct buf *buf)
{
    return buf->data ? (struct span){buf->data, buf->len} : SPAN("");
}

void buf_add_uint(struct buf *buf, uint64_t value);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);
// The contents as a C string, valid until the next change; "" after a failure.
const char *buf_string(struct buf *buf);
// Removes the first `len` bytes.
void buf_consume(struct buf *buf, size_t len);
// Empties the buffer and forgets a failure, but keeps the memory.
void buf_clear(struct buf *buf);
void buf_free(struct buf *buf);
