#include "lib/net/socket_buffers.h"

// Room for a usual head, which is written in many small pieces.
#define FIRST_SIZE 512
// Enough for the largest read from an upstream with its new framing, however the buffer grew.
#define SPARE_SIZE_LIMIT (224 * KIB)

static struct buf spares[BUFFER_KIND_COUNT];

static void swap_memory(struct buf *one, struct buf *other)
{
    struct buf former = *one;
    one->data = other->data;
    one->capacity = other->capacity;
    other->data = former.data;
    other->capacity = former.capacity;
}

void socket_buffer_borrow(struct buf *buf, enum buffer_kind kind, size_t size)
{
    swap_memory(buf, &spares[kind]);
    buf->failed = !buf->data && !buf_reserve(buf, MAX(size, FIRST_SIZE));
}

void socket_buffer_give_back(struct buf *buf, enum buffer_kind kind)
{
    buf_clear(buf);
    if (buf->capacity > spares[kind].capacity && buf->capacity <= SPARE_SIZE_LIMIT)
        swap_memory(buf, &spares[kind]);
    buf_free(buf);
}

bool socket_buffer_keep_rest(struct buf *buf, enum buffer_kind kind, size_t sent)
{
    struct buf rest = {.secret = buf->secret};
    buf_add(&rest, span_skip(buf_span(buf), sent));
    if (rest.failed)
        return false;
    socket_buffer_give_back(buf, kind);
    *buf = rest;
    return true;
}
