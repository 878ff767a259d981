// Input: a byte that chooses the protocol, one that gives the size of a read, and what the kubelet sends.
#include "checks.h"
#include "gate/relay/session_frames.h"

static void collect(void *out, struct span bytes)
{
    buf_add(out, bytes);
}

static uint64_t number(struct span bytes, size_t offset, size_t size)
{
    REQUIRE(offset + size <= bytes.len);
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes.ptr[offset + i];
    return value;
}

// As a client reads them.
static void require_whole_frames(struct span bytes, bool is_spdy)
{
    while (bytes.len > 0) {
        uint64_t size = is_spdy ? number(bytes, 5, 3) : number(bytes, 1, 1);
        size_t head = is_spdy ? 8 : size == 127 ? 10 : size == 126 ? 4 : 2;
        size = !is_spdy && head > 2 ? number(bytes, 2, head - 2) : size;
        REQUIRE(size <= bytes.len - head);
        bytes = span_skip(bytes, head + size);
    }
}

static void relay(uint8_t protocol, size_t read_size, struct span sent, struct buf *passed,
                  struct buf *ending)
{
    static const char *const subprotocols[] = {"", "v4.channel.k8s.io", "v4.base64.channel.k8s.io",
                                               "v2.channel.k8s.io"};
    struct session_frames session = {0};
    enum output_result result = OUTPUT_TAKEN;
    session_frames_begin(&session, protocol & 1 ? SPAN("SPDY/3.1") : SPAN("websocket"),
                         span_of(subprotocols[protocol / 2 % COUNT_OF(subprotocols)]));
    if (protocol & 8)
        session_frames_note_input(&session, sent);
    for (struct span rest = sent; rest.len > 0 && result == OUTPUT_TAKEN; rest = span_skip(rest, read_size))
        result = session_frames_take_output(&session, span_head(rest, read_size), collect, passed);

    REQUIRE(span_starts_with(sent, buf_span(passed)));
    REQUIRE(result != OUTPUT_TAKEN || passed->len + session.held.len == sent.len);
    REQUIRE(session.held.len <= WHOLE_FRAME_LIMIT && session.status.len <= WHOLE_FRAME_LIMIT);
    session_frames_write_failure(&session, SPAN("cut"), ending);
    if (ending->len > 0) {
        REQUIRE(!session.has_ended);
        require_whole_frames(buf_span(passed), protocol & 1);
        require_whole_frames(buf_span(ending), protocol & 1);
    }
    session_frames_free(&session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size > WHOLE_FRAME_LIMIT)
        return 0;
    struct span sent = {(const char *)data + 2, size - 2};
    AUTO_BUF struct buf passed = {0}, ending = {0}, passed_at_once = {0}, ending_at_once = {0};
    relay(data[0], data[1] + 1U, sent, &passed, &ending);
    relay(data[0], size, sent, &passed_at_once, &ending_at_once);
    REQUIRE(span_equal(buf_span(&passed), buf_span(&passed_at_once)));
    REQUIRE(span_equal(buf_span(&ending), buf_span(&ending_at_once)));
    return 0;
}
