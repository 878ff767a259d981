// What the decoders of the two stream protocols find in a tunnel's bytes.
//
// The caller chooses its bytes, and may choose them to mislead. So a decoder reads them as the kubelet's
// streaming server does, even where that is not what the standard says. Where it cannot know whether the
// server used some input, it passes the input on and raises a doubt: nothing that may have run is hidden.
#pragma once

#include "lib/base/buf.h"

// The numbers are those of the WebSocket protocols.
enum channel_id {
    CHANNEL_STDIN,
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_STATUS,
    CHANNEL_RESIZE,
    CHANNEL_COUNT,
};

enum side {
    FROM_CALLER,
    FROM_SERVER,
    SIDE_COUNT
};

struct channel_sink {
    void (*data)(struct channel_sink *sink, enum channel_id channel, struct span bytes);
    const char *doubt; // the first one; a constant
};

static inline void raise_doubt(struct channel_sink *sink, const char *doubt)
{
    sink->doubt = sink->doubt ? sink->doubt : doubt;
}

// Each side can write only its own channels. The other side drops what arrives on the rest.
static inline void channel_deliver(struct channel_sink *sink, enum side side, unsigned channel,
                                   struct span bytes)
{
    bool is_callers = channel == CHANNEL_STDIN || channel == CHANNEL_RESIZE;
    if (channel < CHANNEL_COUNT && is_callers == (side == FROM_CALLER) && bytes.len > 0)
        sink->data(sink, channel, bytes);
}

// Moves bytes from `input` until `frame` has `len` of them, and says whether it has.
static inline bool gather(struct buf *frame, struct span *input, uint64_t len)
{
    struct span part = span_head(*input, len > frame->len ? len - frame->len : 0);
    buf_add(frame, part);
    *input = span_skip(*input, frame->failed ? input->len : part.len);
    return frame->len >= len;
}

static inline uint64_t read_big_endian(const char *bytes, size_t len)
{
    uint64_t value = 0;
    for (size_t i = 0; i < len; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}
