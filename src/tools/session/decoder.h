// Turns a recorded tunnel's bytes into what happened at the terminal, and collects the error stream. It
// owns the decoder of whichever protocol the tunnel spoke. No I/O.
#pragma once

#include "tools/session/spdy.h"
#include "tools/session/websocket.h"

// One thing that happened at the terminal. It borrows its bytes.
struct moment {
    uint64_t micros;
    enum channel_id channel; // never CHANNEL_STATUS
    struct span bytes;
    unsigned columns, rows; // for CHANNEL_RESIZE, in place of bytes
};

typedef void moment_fn(void *context, const struct moment *moment);

// Zero it, and set the first two. It must not move.
struct decoder {
    moment_fn *take;
    void *context;

    struct channel_sink sink; // its doubt is the result's
    bool had_input;
    struct buf status; // what came on the error stream; the owner frees it

    enum {
        PROTOCOL_UNKNOWN,
        PROTOCOL_SPDY,
        PROTOCOL_WEBSOCKET
    } protocol;
    struct spdy_decoder spdy;
    struct websocket_decoder websocket;
    uint64_t micros;
    struct buf resizes; // JSON that is not whole yet
};

// `protocol` is the data of LINE_PROTOCOL.
void decoder_choose(struct decoder *decoder, struct span protocol);
void decoder_feed(struct decoder *decoder, enum side side, uint64_t micros, struct span bytes);
// For the error stream's bytes, where a recording has them apart from their frames.
void decoder_add_status(struct decoder *decoder, struct span bytes);
// What it holds of frames that are not whole yet.
size_t decoder_memory(const struct decoder *decoder);
// Call it once. It frees all but the results.
void decoder_finish(struct decoder *decoder);
