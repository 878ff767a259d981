// Decodes Kubernetes' channels from SPDY/3.1 frames. It follows Go's moby/spdystream, which takes the size of
// most control frames from their type and not from their head, and drops data on a stream that it has not
// answered, or that the caller has closed.
#pragma once

#include "tools/session/spdy_headers.h"

#define SPDY_STREAM_LIMIT 32 // a real client opens up to five

// Zero it, and set `sink`.
struct spdy_decoder {
    struct channel_sink *sink;
    bool lacks_answers; // set it once the server's frames are no longer given

    struct buf frames[SIDE_COUNT]; // the head and the payload so far
    struct spdy_headers headers;   // the caller's; the server's say nothing of use
    uint64_t next_stream_id;       // the server refuses a lower one
    bool lost_track;               // of the streams, so any that is unknown may be the terminal's
    size_t stream_count;
    struct spdy_stream {
        uint32_t id;
        enum channel_id channel;
        bool answered, closed;
    } streams[SPDY_STREAM_LIMIT];
};

void spdy_decode(struct spdy_decoder *decoder, enum side side, struct span bytes);
void spdy_free(struct spdy_decoder *decoder);
