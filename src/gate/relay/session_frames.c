#include "gate/relay/session_frames.h"

#include "lib/base/base64.h"
#include "lib/base/json.h"
#include "lib/formats/recording_line.h"

void session_frames_begin(struct session_frames *session, struct span upgrade, struct span subprotocol)
{
    enum framing framing = !span_is(upgrade, "websocket")                ? FRAMING_SPDY
                           : span_contains(subprotocol, SPAN("base64.")) ? FRAMING_WEBSOCKET_BASE64
                                                                         : FRAMING_WEBSOCKET;
    if (subprotocol.len > 0 && !span_ends_with(subprotocol, SPAN("channel.k8s.io")))
        return;
    session->input = (struct frames){.framing = framing, .from_caller = true};
    session->output = (struct frames){.framing = framing};
    session->always_has_status = span_starts_with(subprotocol, SPAN("v")) && subprotocol.ptr[1] >= '4';
}

void session_frames_free(struct session_frames *session)
{
    buf_free(&session->held);
    buf_free(&session->status);
}

void session_frames_note_input(struct session_frames *session, struct span bytes)
{
    while (bytes.len > 0) {
        frames_take(&session->input, &bytes);
        session->caller_has_closed |= session->input.kind == FRAME_CLOSING;
    }
}

static void note_status(struct session_frames *session)
{
    if (session->output.framing == FRAMING_WEBSOCKET_BASE64) {
        AUTO_BUF struct buf encoded = session->status;
        session->status = (struct buf){0};
        if (!base64_decode(buf_span(&encoded), &session->status))
            buf_clear(&session->status);
    }
    session->has_ended =
        !session->always_has_status || span_starts_with(buf_span(&session->status), SPAN("{"));
    // This client's first stream is not the error stream, and nothing says which one is.
    if (!session->has_ended) {
        session->output.framing = FRAMING_UNKNOWN;
        buf_free(&session->status);
    }
}

// False if the frame that has just ended must not be passed on.
static bool note_frame(struct session_frames *session)
{
    if (session->has_ended || session->output.kind == FRAME_OTHER)
        return true;
    if (session->output.kind == FRAME_STATUS)
        note_status(session);
    else if (!session->caller_has_closed)
        return session->has_ended = !session->always_has_status;
    return true;
}

enum output_result session_frames_take_output(struct session_frames *session, struct span bytes,
                                              void (*pass)(void *context, struct span bytes), void *context)
{
    size_t passable = 0;
    bool closes_early = false;
    for (struct span rest = bytes; rest.len > 0 && !closes_early;) {
        struct span payload = frames_take(&session->output, &rest);
        if (session->output.kind == FRAME_STATUS && !session->has_ended)
            buf_add(&session->status, span_head(payload, WHOLE_FRAME_LIMIT - session->status.len));
        if (frames_are_between(&session->output) && !(closes_early = !note_frame(session)))
            passable = bytes.len - rest.len;
    }
    session->is_inside_frame &= passable == 0;
    size_t unfinished = bytes.len - passable + (passable == 0 ? session->held.len : 0);
    if (!closes_early && unfinished > 0 && (session->is_inside_frame || unfinished > WHOLE_FRAME_LIMIT)) {
        session->is_inside_frame = true;
        passable = bytes.len;
    }
    if (passable > 0) {
        if (session->held.len > 0)
            pass(context, buf_span(&session->held));
        buf_clear(&session->held);
        pass(context, span_head(bytes, passable));
    }
    if (closes_early)
        return OUTPUT_CLOSES_EARLY;
    buf_add(&session->held, span_skip(bytes, passable));
    return session->held.failed ? OUTPUT_OUT_OF_MEMORY : OUTPUT_TAKEN;
}

bool session_frames_owe_status(const struct session_frames *session)
{
    return session->output.framing != FRAMING_UNKNOWN && !session->has_ended;
}

static void add_number(struct buf *out, size_t number, size_t size)
{
    while (size-- > 0)
        buf_add_char(out, (char)(number >> (8 * size)));
}

static void write_spdy_ending(struct buf *out, struct span status)
{
    add_number(out, SPDY_ERROR_STREAM, 4);
    add_number(out, 1, 1); // FIN
    add_number(out, status.len, 3);
    buf_add(out, status);
    buf_add(out, SPAN("\x80\3\0\7\0\0\0\x08\0\0\0\0\0\0\0\0")); // GOAWAY
}

static void write_websocket_ending(struct buf *out, struct span status, bool as_base64)
{
    AUTO_BUF struct buf payload = {0};
    buf_add_char(&payload, as_base64 ? '0' + WEBSOCKET_ERROR_CHANNEL : WEBSOCKET_ERROR_CHANNEL);
    if (as_base64)
        base64_write(&payload, status);
    else
        buf_add(&payload, status);
    out->failed |= payload.failed;
    add_number(out, as_base64 ? 0x81 : 0x82, 1);
    add_number(out, MIN(payload.len, 126), 1);
    add_number(out, payload.len, payload.len < 126 ? 0 : 2);
    buf_add(out, buf_span(&payload));
    // Close, as a normal one, since after any other code client-go does not show the Status.
    buf_add(out, SPAN("\x88\2\3\xe8"));
}

void session_frames_write_failure(const struct session_frames *session, struct span message, struct buf *out)
{
    enum framing framing = session->output.framing;
    if (!session_frames_owe_status(session) || session->is_inside_frame ||
        (framing == FRAMING_SPDY && session->output.spdy_streams == 0))
        return;
    AUTO_BUF struct buf status = {0};
    message = span_head(message, KIB);
    if (session->always_has_status) {
        buf_add_text(&status, "{\"metadata\":{},\"status\":\"Failure\"");
        json_write_member(&status, "message", message);
        buf_add_char(&status, '}');
    } else {
        buf_add(&status, message);
    }
    out->failed |= status.failed;
    if (framing == FRAMING_SPDY)
        write_spdy_ending(out, buf_span(&status));
    else
        write_websocket_ending(out, buf_span(&status), framing == FRAMING_WEBSOCKET_BASE64);
}
