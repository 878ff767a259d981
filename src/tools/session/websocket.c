#include "tools/session/websocket.h"

#include "lib/base/base64.h"

#define PAYLOAD_LIMIT (32 * MIB) // the server hangs up at a larger one
#define OPCODE_BITS 0x0f
#define MASK_BIT 0x80
#define MASK_SIZE 4
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127
#define CLOSE_CHANNEL 255

enum {
    OPCODE_CLOSE = 8,
    OPCODE_PING,
    OPCODE_PONG
};

struct frame_head {
    unsigned opcode;
    bool masked;
    size_t size; // of the head, which ends in the mask
    uint64_t length;
};

// False until the frame holds its whole head.
static bool read_head(struct buf *frame, struct span *input, struct frame_head *head)
{
    if (!gather(frame, input, 2))
        return false;
    unsigned short_length = (unsigned char)frame->data[1] & ~(unsigned)MASK_BIT;
    size_t length_size = short_length == LENGTH_IN_2_BYTES ? 2 : short_length == LENGTH_IN_8_BYTES ? 8 : 0;
    head->opcode = frame->data[0] & OPCODE_BITS;
    head->masked = frame->data[1] & MASK_BIT;
    head->size = 2 + length_size + (head->masked ? MASK_SIZE : 0);
    if (!gather(frame, input, head->size))
        return false;
    // The server ignores the highest bit of a long length.
    head->length = length_size > 0 ? read_big_endian(frame->data + 2, length_size) & INT64_MAX : short_length;
    return true;
}

// Go passes over CR and LF but no other white space, and drops the whole frame at an error.
static void deliver_base64(struct channel_sink *sink, enum side side, unsigned channel, struct span text)
{
    AUTO_BUF struct buf bytes = {0};
    for (const char *space = " \t\v\f"; *space; space++)
        if (span_has(text, *space))
            return;
    if (base64_decode(text, &bytes))
        channel_deliver(sink, side, channel, buf_span(&bytes));
    else
        raise_doubt(sink, "a frame is not valid base64, and was left out as the server would");
}

static void take_message(struct websocket_decoder *decoder, enum side side, struct span message)
{
    if (message.len == 0)
        return;
    unsigned char channel = (unsigned char)message.ptr[0];
    if (decoder->can_close_channels && channel == CLOSE_CHANNEL) {
        if (message.len != 2 || (unsigned char)message.ptr[1] >= CHANNEL_COUNT)
            decoder->sides[side].stopped = true;
        else if (side == FROM_CALLER)
            decoder->closed[(unsigned char)message.ptr[1]] = true;
        return;
    }
    channel = decoder->base64 ? (unsigned char)(channel - '0') : channel;
    if (channel >= CHANNEL_COUNT || (side == FROM_CALLER && decoder->closed[channel]))
        return;
    if (decoder->base64)
        deliver_base64(decoder->sink, side, channel, span_skip(message, 1));
    else
        channel_deliver(decoder->sink, side, channel, span_skip(message, 1));
}

static void take_frame(struct websocket_decoder *decoder, enum side side, const struct frame_head *head)
{
    struct buf *frame = &decoder->sides[side].frame;
    char *payload = frame->data + head->size;
    const char *mask = payload - (head->masked ? MASK_SIZE : 0);
    size_t len = frame->len - head->size;
    for (size_t i = 0; head->masked && i < len; i++)
        payload[i] = (char)(payload[i] ^ mask[i % MASK_SIZE]);
    take_message(decoder, side, (struct span){payload, len});
    buf_clear(frame);
}

void websocket_decode(struct websocket_decoder *decoder, enum side side, struct span bytes)
{
    struct websocket_side *reader = &decoder->sides[side];
    for (struct frame_head head; !reader->stopped;) {
        uint64_t skipped = MIN(reader->to_skip, bytes.len);
        reader->to_skip -= skipped;
        bytes = span_skip(bytes, skipped);
        if (!read_head(&reader->frame, &bytes, &head))
            break;
        bool is_control = head.opcode == OPCODE_PING || head.opcode == OPCODE_PONG;
        if (head.masked != (side == FROM_CALLER) || (!is_control && head.length > PAYLOAD_LIMIT)) {
            raise_doubt(decoder->sink,
                        "a frame is one at which the server hangs up, so what follows it was left out");
            reader->stopped = true;
        } else if (head.opcode == OPCODE_CLOSE) {
            reader->stopped = true;
        } else if (is_control) {
            reader->to_skip = head.length;
            buf_clear(&reader->frame);
        } else if (gather(&reader->frame, &bytes, head.size + head.length)) {
            take_frame(decoder, side, &head);
        } else {
            break;
        }
    }
    if (reader->frame.failed) {
        raise_doubt(decoder->sink, "memory ran out");
        reader->stopped = true;
    }
}

void websocket_finish(struct websocket_decoder *decoder)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct span nothing = SPAN("");
        struct frame_head head;
        if (!decoder->sides[side].stopped && read_head(&decoder->sides[side].frame, &nothing, &head))
            take_frame(decoder, side, &head);
    }
}

void websocket_free(struct websocket_decoder *decoder)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        buf_free(&decoder->sides[side].frame);
}
