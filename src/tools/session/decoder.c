#include "tools/session/decoder.h"

#include "lib/base/json.h"

#define STATUS_LIMIT (64 * KIB)
#define RESIZE_LIMIT KIB

// Go matches a member's name without regard to case, and so does this getter.
static unsigned dimension(const cJSON *size, const char *name)
{
    const cJSON *number = cJSON_GetObjectItem(size, name);
    return cJSON_IsNumber(number) && number->valueint > 0 && number->valueint <= UINT16_MAX
               ? (unsigned)number->valueint
               : 0;
}

// Sizes are flat JSON objects, which need not line up with frames.
static void take_resizes(struct decoder *decoder, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        if (decoder->resizes.len < RESIZE_LIMIT)
            buf_add_char(&decoder->resizes, bytes.ptr[i]);
        if (bytes.ptr[i] != '}')
            continue;
        AUTO_JSON cJSON *size = json_parse(span_trim(buf_span(&decoder->resizes)));
        struct moment moment = {.micros = decoder->micros,
                                .channel = CHANNEL_RESIZE,
                                .columns = dimension(size, "Width"),
                                .rows = dimension(size, "Height")};
        if (moment.columns > 0 && moment.rows > 0)
            decoder->take(decoder->context, &moment);
        buf_clear(&decoder->resizes);
    }
}

void decoder_add_status(struct decoder *decoder, struct span bytes)
{
    buf_add(&decoder->status, span_head(bytes, STATUS_LIMIT - decoder->status.len));
}

static void on_data(struct channel_sink *sink, enum channel_id channel, struct span bytes)
{
    struct decoder *decoder = CONTAINER_OF(sink, struct decoder, sink);
    decoder->had_input |= channel == CHANNEL_STDIN;
    if (channel == CHANNEL_STATUS)
        decoder_add_status(decoder, bytes);
    else if (channel == CHANNEL_RESIZE)
        take_resizes(decoder, bytes);
    else
        decoder->take(decoder->context,
                      &(struct moment){.micros = decoder->micros, .channel = channel, .bytes = bytes});
}

void decoder_choose(struct decoder *decoder, struct span protocol)
{
    static const struct {
        const char *name;
        bool base64, can_close_channels;
    } subprotocols[] = {
        {"", false, false},
        {"channel.k8s.io", false, false},
        {"base64.channel.k8s.io", true, false},
        {"v4.channel.k8s.io", false, false},
        {"v4.base64.channel.k8s.io", true, false},
        {"v5.channel.k8s.io", false, true},
    };
    struct span upgrade = span_cut(&protocol, ' ');
    if (decoder->protocol != PROTOCOL_UNKNOWN)
        return;
    decoder->sink.data = on_data;
    decoder->spdy.sink = decoder->websocket.sink = &decoder->sink;
    if (span_equal_fold(upgrade, SPAN("SPDY/3.1")))
        decoder->protocol = PROTOCOL_SPDY;
    for (size_t i = 0; i < COUNT_OF(subprotocols); i++) {
        if (span_equal_fold(upgrade, SPAN("websocket")) && span_is(protocol, subprotocols[i].name)) {
            decoder->protocol = PROTOCOL_WEBSOCKET;
            decoder->websocket.base64 = subprotocols[i].base64;
            decoder->websocket.can_close_channels = subprotocols[i].can_close_channels;
        }
    }
}

void decoder_feed(struct decoder *decoder, enum side side, uint64_t micros, struct span bytes)
{
    decoder->micros = MAX(decoder->micros, micros);
    if (decoder->protocol == PROTOCOL_SPDY)
        spdy_decode(&decoder->spdy, side, bytes);
    else if (decoder->protocol == PROTOCOL_WEBSOCKET)
        websocket_decode(&decoder->websocket, side, bytes);
    else
        raise_doubt(&decoder->sink, "its stream protocol is one that this version cannot decode");
}

size_t decoder_memory(const struct decoder *decoder)
{
    size_t memory = decoder->status.capacity + decoder->spdy.headers.inflated.capacity;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        memory += decoder->spdy.frames[side].capacity + decoder->websocket.sides[side].frame.capacity;
    return memory;
}

void decoder_finish(struct decoder *decoder)
{
    if (decoder->protocol == PROTOCOL_WEBSOCKET)
        websocket_finish(&decoder->websocket);
    spdy_free(&decoder->spdy);
    websocket_free(&decoder->websocket);
    buf_free(&decoder->resizes);
}
