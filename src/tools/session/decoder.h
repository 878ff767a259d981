// Turns a recorded tunnel's bytes into what happened at the terminal, and finds the command's exit code. It
// owns the decoder of whichever protocol the tunnel spoke. No I/O.
#pragma once

#include "tools/session/spdy.h"
#include "tools/session/websocket.h"

#define EXIT_CODE_UNKNOWN (-1)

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
    int exit_code; // set by decoder_finish

    enum {
        PROTOCOL_UNKNOWN,
        PROTOCOL_SPDY,
        PROTOCOL_WEBSOCKET
    } protocol;
    struct spdy_decoder spdy;
    struct websocket_decoder websocket;
    uint64_t micros;
    struct buf status, resizes; // JSON that is not whole yet
};

// `protocol` is the data of LINE_PROTOCOL.
void decoder_choose(struct decoder *decoder, struct span protocol);
void decoder_feed(struct decoder *decoder, enum side side, uint64_t micros, struct span bytes);
// What it holds of frames that are not whole yet.
size_t decoder_memory(const struct decoder *decoder);
// Call it once. It frees all but the results.
void decoder_finish(struct decoder *decoder);
