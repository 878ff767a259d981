#include "tools/session/spdy.h"

#include "lib/formats/exec_status.h"

#define HEAD_SIZE 8
#define CONTROL_BIT 0x80
#define FLAG_FIN 1
#define ID_SIZE 4
#define SYN_STREAM_FIXED_SIZE 10
#define SETTING_SIZE 8
#define PAYLOAD_LIMIT (16 * MIB) // what a head's 24 bits can say

enum frame_type {
    DATA = -1,
    SYN_STREAM = 1,
    SYN_REPLY = 2,
    RST_STREAM = 3,
    SETTINGS = 4,
    PING = 6,
    GOAWAY = 7,
    HEADERS = 8,
    WINDOW_UPDATE = 9,
};

struct frame {
    int type;
    bool fin;
    uint32_t stream_id;
    uint64_t stated_length;
    struct span payload;
};

// How many bytes the server reads after the head. For SETTINGS that depends on the first four of them.
static uint64_t length_read(const struct frame *frame, struct span payload)
{
    switch (frame->type) {
    case RST_STREAM:
    case GOAWAY:
    case WINDOW_UPDATE:
        return 8;
    case PING:
        return 4;
    case SETTINGS:
        return payload.len < 4 ? 4 : MIN(4 + read_big_endian(payload.ptr, 4) * SETTING_SIZE, PAYLOAD_LIMIT);
    default:
        return frame->stated_length;
    }
}

// False until `bytes` holds a whole frame.
static bool read_frame(struct buf *bytes, struct span *input, struct frame *frame)
{
    if (!gather(bytes, input, HEAD_SIZE))
        return false;
    *frame = (struct frame){
        .type = bytes->data[0] & CONTROL_BIT ? (int)read_big_endian(bytes->data + 2, 2) : DATA,
        .fin = bytes->data[4] & FLAG_FIN,
        .stated_length = read_big_endian(bytes->data + 5, 3),
    };
    for (uint64_t length;
         (length = length_read(frame, span_skip(buf_span(bytes), HEAD_SIZE))) > bytes->len - HEAD_SIZE;)
        if (!gather(bytes, input, HEAD_SIZE + length))
            return false;
    frame->payload = span_skip(buf_span(bytes), HEAD_SIZE);
    struct span id = frame->type == DATA ? buf_span(bytes) : frame->payload;
    frame->stream_id = (uint32_t)read_big_endian(id.ptr, MIN(id.len, ID_SIZE));
    return true;
}

static struct spdy_stream *find_stream(struct spdy_decoder *decoder, uint32_t id)
{
    for (size_t i = 0; i < decoder->stream_count; i++)
        if (decoder->streams[i].id == id)
            return &decoder->streams[i];
    return NULL;
}

static void lose_track(struct spdy_decoder *decoder, const char *doubt)
{
    decoder->lost_track = true;
    raise_doubt(decoder->sink, doubt);
}

static enum channel_id read_headers(struct spdy_decoder *decoder, const struct frame *frame)
{
    size_t fixed_size = frame->type == SYN_STREAM ? SYN_STREAM_FIXED_SIZE : ID_SIZE;
    enum channel_id channel = spdy_headers_read(&decoder->headers, span_skip(frame->payload, fixed_size));
    if (decoder->headers.failed)
        lose_track(
            decoder,
            "the caller's stream headers are damaged or too large, so all its later data is shown as input");
    return channel;
}

static void open_stream(struct spdy_decoder *decoder, const struct frame *frame)
{
    enum channel_id channel = read_headers(decoder, frame);
    if (decoder->headers.failed || frame->stream_id > INT32_MAX || frame->stream_id < decoder->next_stream_id)
        return;
    decoder->next_stream_id = (uint64_t)frame->stream_id + 2;
    if (channel == CHANNEL_COUNT)
        return;
    if (frame->stream_id == SPDY_ERROR_STREAM && (channel == CHANNEL_STDOUT || channel == CHANNEL_STDERR))
        raise_doubt(decoder->sink,
                    "the caller opened an output stream first, so the command may have chosen the outcome");
    for (size_t i = 0; i < decoder->stream_count; i++)
        if (decoder->streams[i].channel == channel)
            raise_doubt(decoder->sink,
                        "the caller opened two streams of one type, of which the server used only one");
    if (decoder->stream_count == SPDY_STREAM_LIMIT)
        lose_track(decoder, "the caller opened too many streams");
    else
        decoder->streams[decoder->stream_count++] =
            (struct spdy_stream){.id = frame->stream_id, .channel = channel, .closed = frame->fin};
}

static void take_callers_frame(struct spdy_decoder *decoder, const struct frame *frame)
{
    struct spdy_stream *stream = find_stream(decoder, frame->stream_id);
    switch (frame->type) {
    case SYN_STREAM:
        open_stream(decoder, frame);
        break;
    case DATA:
        if (!stream && decoder->lost_track)
            channel_deliver(decoder->sink, FROM_CALLER, CHANNEL_STDIN, frame->payload);
        if (!stream || stream->closed)
            break;
        if (!stream->answered && !decoder->lacks_answers && stream->channel == CHANNEL_STDIN)
            raise_doubt(decoder->sink,
                        "input came before the server had accepted its stream, and may have been dropped");
        channel_deliver(decoder->sink, FROM_CALLER, stream->channel, frame->payload);
        // An early FIN may have been dropped too, and the stream would then have stayed open.
        stream->closed = frame->fin && stream->answered;
        break;
    case RST_STREAM:
        if (stream)
            stream->closed = true;
        break;
    case SYN_REPLY:
    case HEADERS:
        read_headers(decoder, frame);
        raise_doubt(
            decoder->sink,
            "the caller sent headers that no client sends, after which the server may have dropped input");
        break;
    case SETTINGS:
    case PING:
    case GOAWAY:
    case WINDOW_UPDATE:
        break;
    default:
        raise_doubt(decoder->sink,
                    "the caller sent a frame of an unknown type, at which the server stops reading");
    }
    if (frame->payload.len != frame->stated_length)
        raise_doubt(decoder->sink,
                    "a control frame states a wrong length, at which some servers stop reading");
}

static void take_servers_frame(struct spdy_decoder *decoder, const struct frame *frame)
{
    struct spdy_stream *stream = find_stream(decoder, frame->stream_id);
    if (frame->type == SYN_REPLY && stream)
        stream->answered = true;
    else if (frame->type == DATA)
        channel_deliver(decoder->sink, FROM_SERVER, stream ? stream->channel : CHANNEL_STDOUT,
                        frame->payload);
}

void spdy_decode(struct spdy_decoder *decoder, enum side side, struct span bytes)
{
    struct buf *pending = &decoder->frames[side];
    for (struct frame frame; read_frame(pending, &bytes, &frame); buf_clear(pending))
        (side == FROM_CALLER ? take_callers_frame : take_servers_frame)(decoder, &frame);
    if (pending->failed)
        raise_doubt(decoder->sink, "memory ran out");
}

void spdy_free(struct spdy_decoder *decoder)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        buf_free(&decoder->frames[side]);
    spdy_headers_free(&decoder->headers);
}
