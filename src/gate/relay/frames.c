#include "gate/relay/frames.h"

enum {
    SPDY_SYN_REPLY = 2,
    SPDY_RST_STREAM = 3,
    SPDY_GOAWAY = 7,
    SPDY_FIN = 1
};
enum {
    OPCODE_TEXT = 1,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    OPCODE_PING = 9,
    OPCODE_PONG = 10
};

enum head_state {
    HEAD_INCOMPLETE,
    HEAD_WHOLE,
    HEAD_FOREIGN,
};

static uint64_t number_at(const struct frames *frames, size_t offset, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | frames->head[offset + i];
    return number;
}

static enum head_state found(struct frames *frames, enum frame_kind kind, uint64_t payload_size)
{
    frames->kind = kind;
    frames->payload_left = payload_size;
    return HEAD_WHOLE;
}

static enum head_state read_spdy_control_head(struct frames *frames, uint64_t size)
{
    uint64_t type = number_at(frames, 2, 2);
    if (type != SPDY_SYN_REPLY && type != SPDY_RST_STREAM)
        return found(frames, type == SPDY_GOAWAY ? FRAME_CLOSING : FRAME_OTHER, size);
    if (size < 4)
        return HEAD_FOREIGN;
    if (frames->head_len < 12)
        return HEAD_INCOMPLETE;
    uint64_t stream = number_at(frames, 8, 4);
    // A client that numbers its streams in another way than client-go may have another order too.
    if (type == SPDY_SYN_REPLY && stream != SPDY_ERROR_STREAM + 2 * (uint64_t)frames->spdy_streams++)
        return HEAD_FOREIGN;
    return found(frames, type == SPDY_RST_STREAM && stream == SPDY_ERROR_STREAM ? FRAME_CLOSING : FRAME_OTHER,
                 size - 4);
}

static enum head_state read_spdy_head(struct frames *frames)
{
    bool is_control = frames->head[0] == 0x80;
    if (!is_control && (frames->head[0] != 0 || (!frames->from_caller && frames->spdy_streams == 0)))
        return HEAD_FOREIGN;
    if (frames->head_len < 8)
        return HEAD_INCOMPLETE;
    uint64_t size = number_at(frames, 5, 3);
    if (is_control)
        return frames->head[1] == 3 ? read_spdy_control_head(frames, size) : HEAD_FOREIGN;
    if (frames->from_caller || number_at(frames, 0, 4) != SPDY_ERROR_STREAM)
        return found(frames, FRAME_OTHER, size);
    return found(frames,
                 size > 0                     ? FRAME_STATUS
                 : frames->head[4] & SPDY_FIN ? FRAME_CLOSING
                                              : FRAME_OTHER,
                 size);
}

static enum head_state read_websocket_head(struct frames *frames)
{
    unsigned opcode = frames->head[0] & 0x7f; // with the bits of extensions, of which none may be set
    bool is_data = opcode == OPCODE_TEXT || opcode == OPCODE_BINARY;
    bool is_control = opcode == OPCODE_CLOSE || opcode == OPCODE_PING || opcode == OPCODE_PONG;
    // Clients send a long message in fragments. Servers do not, and no Status could go between them.
    if (!frames->from_caller && (!(frames->head[0] & 0x80) || !(is_data || is_control)))
        return HEAD_FOREIGN;
    if (frames->head_len < 2)
        return HEAD_INCOMPLETE;
    if ((frames->head[1] >= 0x80) != frames->from_caller) // clients mask their frames, and servers do not
        return HEAD_FOREIGN;

    uint64_t size = frames->head[1] & 0x7f;
    size_t size_bytes = size == 127 ? 8 : size == 126 ? 2 : 0;
    size_t head_size = 2 + size_bytes + (frames->from_caller ? 4 : 0);
    if (frames->head_len < head_size)
        return HEAD_INCOMPLETE;
    if (size_bytes > 0)
        size = number_at(frames, 2, size_bytes);
    // A frame of only a channel is how the server opens the session.
    if (frames->from_caller || !is_data || size < 2)
        return found(frames, opcode == OPCODE_CLOSE ? FRAME_CLOSING : FRAME_OTHER, size);
    if (frames->head_len == head_size)
        return HEAD_INCOMPLETE;
    int channel = frames->head[head_size] - (frames->framing == FRAMING_WEBSOCKET_BASE64 ? '0' : 0);
    return found(frames, channel == WEBSOCKET_ERROR_CHANNEL ? FRAME_STATUS : FRAME_OTHER, size - 1);
}

struct span frames_take(struct frames *frames, struct span *rest)
{
    if (frames->framing == FRAMING_UNKNOWN) {
        *rest = SPAN("");
        return *rest;
    }
    enum head_state state = frames->payload_left > 0 ? HEAD_WHOLE : HEAD_INCOMPLETE;
    while (state == HEAD_INCOMPLETE && rest->len > 0) {
        frames->kind = FRAME_OTHER;
        frames->head[frames->head_len++] = (unsigned char)rest->ptr[0];
        *rest = span_skip(*rest, 1);
        state = frames->framing == FRAMING_SPDY ? read_spdy_head(frames) : read_websocket_head(frames);
    }
    struct span payload = span_head(*rest, (size_t)MIN(frames->payload_left, rest->len));
    *rest = span_skip(*rest, payload.len);
    frames->payload_left -= payload.len;
    if (state == HEAD_FOREIGN)
        frames->framing = FRAMING_UNKNOWN;
    if (state != HEAD_INCOMPLETE && frames->payload_left == 0)
        frames->head_len = 0;
    return payload;
}
