// Follows the frames in one direction of an exec or attach, by their lengths. It reads only their heads. No
// I/O.
#pragma once

#include "lib/base/span.h"
#include "lib/formats/exec_status.h"

#define WEBSOCKET_ERROR_CHANNEL 3

enum framing {
    FRAMING_UNKNOWN, // also once the bytes are not what Kubernetes' own programs send
    FRAMING_SPDY,
    FRAMING_WEBSOCKET,
    FRAMING_WEBSOCKET_BASE64,
};

enum frame_kind {
    FRAME_OTHER,
    FRAME_STATUS,  // data on the error stream, from the kubelet
    FRAME_CLOSING, // nothing on the error stream can follow it
};

// Zero it, and set the first two.
struct frames {
    enum framing framing;
    bool from_caller;

    enum frame_kind kind;  // of the frame that is being read, or has just ended
    uint32_t spdy_streams; // that the kubelet has accepted
    unsigned char head[15];
    size_t head_len;       // 0 between frames
    uint64_t payload_left; // 0 until the head is whole
};

// Takes bytes off `rest`, up to the end of one frame at most, and returns the payload among them. A WebSocket
// frame's channel counts as its head.
struct span frames_take(struct frames *frames, struct span *rest);

static inline bool frames_are_between(const struct frames *frames)
{
    return frames->head_len == 0;
}
