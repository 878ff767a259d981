// Decodes Kubernetes' channels from WebSocket frames: v1 to v5, binary and base64. It follows Go's
// x/net/websocket under the kubelet's wsstream, which differ from RFC 6455 in that
//   - every frame starts with a channel, a continuation frame too;
//   - any opcode but close, ping and pong carries data;
//   - a frame that the connection's end cuts short still counts.
#pragma once

#include "tools/session/channels.h"

// Zero it, and set the first three.
struct websocket_decoder {
    struct channel_sink *sink;
    bool base64;
    bool can_close_channels; // v5

    bool closed[CHANNEL_COUNT]; // by the caller
    struct websocket_side {
        struct buf frame; // its head and payload so far
        uint64_t to_skip; // of a ping's or a pong's payload
        bool stopped;     // the reader of this side reads no more
    } sides[SIDE_COUNT];
};

void websocket_decode(struct websocket_decoder *decoder, enum side side, struct span bytes);
// At the end of the tunnel.
void websocket_finish(struct websocket_decoder *decoder);
void websocket_free(struct websocket_decoder *decoder);
