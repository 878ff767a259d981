// The buffers in which a socket's unsent bytes wait. A socket has one only while bytes are on their way, and
// then gives it back as a spare for the next socket. So an idle socket holds nothing, and a busy one seldom
// allocates.
#pragma once

#include "lib/base/buf.h"

// Each has its own spare, since their sizes differ.
enum buffer_kind {
    BUFFER_BEFORE_TLS,
    BUFFER_FOR_SOCKET,
    BUFFER_KIND_COUNT,
};

// Gives `buf` the spare, or else a new buffer with room for `size` bytes. `buf` must have none.
void socket_buffer_borrow(struct buf *buf, enum buffer_kind kind, size_t size);
// Leaves `buf` empty and without memory.
void socket_buffer_give_back(struct buf *buf, enum buffer_kind kind);
// Moves what follows the first `sent` bytes into a buffer of just that size, and gives the large one back. So
// a socket whose peer has stalled holds no more than it must. False, and no change, when out of memory.
bool socket_buffer_keep_rest(struct buf *buf, enum buffer_kind kind, size_t sent);

static inline void socket_buffer_add(struct buf *buf, enum buffer_kind kind, struct span bytes)
{
    if (!buf->data && !buf->failed)
        socket_buffer_borrow(buf, kind, bytes.len);
    buf_add(buf, bytes);
}
