// Decodes a tunnel, and draws it with libvterm. The first byte chooses the protocol, or none; then each piece
// is a byte for its side and its pause, a byte for its length, and its bytes. However the pieces are split,
// the transcript and the asciicast's text are the same, and neither can drive a terminal.
#include "fuzz.h"
#include "tools/session/transcript.h"

struct result {
    struct transcript *transcript;
    struct transcript_printer printer;
    struct terminal_filter filter;
    struct buf shown;
    char *text;
    size_t text_len;
    struct buf status;
    const char *doubt;
};

// Stated apart from the filter: no string, report, query or window operation, and no mode but those that
// draw.
static void check_token(void *context, enum token_kind kind, struct span token)
{
    unsigned char first = (unsigned char)token.ptr[0], last = (unsigned char)token.ptr[token.len - 1];
    if (kind == TOKEN_CHARACTER)
        REQUIRE(utf8_length(token) == token.len && first >= ' ' && !(first == 0xc2 && last < 0xa0));
    else if (kind == TOKEN_CONTROL)
        REQUIRE(token.len == 1 && first >= '\b' && first <= '\017');
    else
        REQUIRE(first == '\033' && span_has(SPAN("[()78DEM"), token.ptr[1]) &&
                !span_has(SPAN("cinpqtxy"), (char)last) &&
                (!span_has(token, '?') || last == 'h' || last == 'l') && !span_contains(token, SPAN("?100")));
    buf_add(context, token);
}

static void on_moment(void *context, const struct moment *moment)
{
    struct result *result = context;
    transcript_take(result->transcript, moment);
    if (moment->channel == CHANNEL_STDOUT)
        terminal_filter_feed(&result->filter, moment->bytes, check_token, &result->shown);
}

// Spares the fuzzer the frames. A size is its first two bytes.
static void take_bare(struct result *result, unsigned kind, uint64_t micros, struct span piece, size_t step)
{
    struct moment moment = {micros, kind % 8 == 0 ? CHANNEL_STDIN : CHANNEL_STDOUT, .bytes = piece};
    if (kind % 8 == 1 && piece.len >= 2) {
        on_moment(result,
                  &(struct moment){micros, CHANNEL_RESIZE, .columns = 1 + 5 * (unsigned char)piece.ptr[0],
                                   .rows = 1 + 3 * (unsigned char)piece.ptr[1]});
        return;
    }
    for (; piece.len > 0; piece = span_skip(piece, step)) {
        moment.bytes = span_head(piece, step);
        on_moment(result, &moment);
    }
}

static void decode(struct span input, size_t step, struct result *result)
{
    static const char *const protocols[] = {"SPDY/3.1 v4.channel.k8s.io", "websocket v5.channel.k8s.io",
                                            "websocket v4.channel.k8s.io",
                                            "websocket v4.base64.channel.k8s.io"};
    struct decoder decoder = {.take = on_moment, .context = result};
    size_t protocol = (unsigned char)input.ptr[0] % (2 * COUNT_OF(protocols));
    uint64_t micros = 0;
    *result = (struct result){.printer = {.sink.take = transcript_print_line, .size_limit = MIB}};
    result->printer.out = open_memstream(&result->text, &result->text_len);
    result->transcript = transcript_new(&result->printer.sink, INPUT_AS_LINES, protocol != 7, 20, 5);
    decoder_choose(&decoder, span_of(protocols[protocol % COUNT_OF(protocols)]));
    for (input = span_skip(input, 1); input.len > 2;
         input = span_skip(input, 2 + (unsigned char)input.ptr[1])) {
        struct span piece = span_head(span_skip(input, 2), (unsigned char)input.ptr[1]);
        micros += (unsigned char)input.ptr[0] >= 0xc0 ? MICROS_PER_SECOND : 0;
        if (protocol >= COUNT_OF(protocols))
            take_bare(result, (unsigned char)input.ptr[0], micros, piece, step);
        for (; protocol < COUNT_OF(protocols) && piece.len > 0; piece = span_skip(piece, step))
            decoder_feed(&decoder, input.ptr[0] & 1, micros, span_head(piece, step));
        REQUIRE(decoder.spdy.headers.inflated.len <= SPDY_INFLATED_LIMIT + KIB);
    }
    decoder_finish(&decoder);
    transcript_finish(result->transcript);
    fclose(result->printer.out);
    result->status = decoder.status;
    result->doubt = decoder.sink.doubt;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct result whole, bytewise;
    if (size == 0)
        return 0;
    decode((struct span){(const char *)data, size}, UINT8_MAX, &whole);
    decode((struct span){(const char *)data, size}, 1, &bytewise);

    struct span text = {whole.text, whole.text_len};
    REQUIRE(span_equal(text, (struct span){bytewise.text, bytewise.text_len}));
    REQUIRE(span_equal(buf_span(&whole.shown), buf_span(&bytewise.shown)));
    REQUIRE(span_equal(buf_span(&whole.status), buf_span(&bytewise.status)) && whole.doubt == bytewise.doubt);
    while (text.len > 0) {
        struct span line = span_cut(&text, '\n');
        struct span side = span_head(span_skip(line, strlen("15:04:05")), strlen(" out"));
        REQUIRE(span_is(side, " in ") || span_is(side, " out") || span_starts_with(line, SPAN("Date:")));
        for (; line.len > 0; line = span_skip(line, utf8_length(line)))
            REQUIRE(utf8_length(line) > 0 && ((unsigned char)line.ptr[0] >= ' ' || line.ptr[0] == '\t'));
    }
    free(whole.text);
    free(bytewise.text);
    buf_free(&whole.shown);
    buf_free(&bytewise.shown);
    buf_free(&whole.status);
    buf_free(&bytewise.status);
    return 0;
}
