#include "lib/http/http1_parser.h"

#include "lib/http/request.h"

// Chunk sizes, extensions and trailers between two pieces of a body.
#define FRAMING_SIZE_LIMIT KIB
// Room on the request line for the method and the version.
#define REQUEST_LINE_LIMIT (URL_SIZE_LIMIT + 32)

static bool malformed(struct http1_parser *parser, const char *detail)
{
    return refuse(parser->message.refusal, OUTCOME_BAD_REQUEST, detail);
}

static bool is_request(const struct http1_parser *parser)
{
    return parser->message.type == HTTP_REQUEST;
}

// For what a response may hold, and is then passed over.
static int refuse_in_request(struct http1_parser *parser, const char *detail)
{
    if (!is_request(parser))
        return 0;
    malformed(parser, detail);
    return -1;
}

static void extend(struct span *span, const char *at, size_t len)
{
    span->ptr = span->ptr ? span->ptr : at;
    span->len = (size_t)(at + len - span->ptr);
}

static int on_field_name(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http1_parser *parser = llhttp->data;
    if (parser->in_body)
        return refuse_in_request(parser, "trailers are not supported");
    extend(&parser->field_name, at, len);
    return 0;
}

static int on_field_value(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http1_parser *parser = llhttp->data;
    if (!parser->in_body)
        extend(&parser->field_value, at, len);
    return 0;
}

static int on_field_end(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    if (!parser->in_body)
        head_add(parser->message.head, header_id_of(parser->field_name), span_trim(parser->field_value));
    parser->field_name = parser->field_value = (struct span){0};
    return 0;
}

static int on_head_end(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    parser->message.head->status = llhttp->status_code;
    bool skip_body =
        !is_request(parser) && (parser->message.answers_head || !status_has_body(llhttp->status_code));
    return skip_body ? 1 : 0;
}

static int on_chunk_extension(llhttp_t *llhttp, const char *at, size_t len)
{
    (void)at, (void)len;
    return refuse_in_request(llhttp->data, "chunk extensions are not supported");
}

// Checks the bytes that llhttp has passed over since the last piece of body.
static bool check_framing(struct http1_parser *parser, const char *end)
{
    for (; parser->unchecked < end; parser->unchecked++) {
        if (parser->after_cr != (*parser->unchecked == '\n'))
            return malformed(parser, "the chunked body has a bare CR or LF");
        if (++parser->framing_size > FRAMING_SIZE_LIMIT)
            return malformed(parser, "a chunk's framing is longer than 1 KiB");
        parser->after_cr = *parser->unchecked == '\r';
    }
    return true;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http1_parser *parser = llhttp->data;
    if (!check_framing(parser, at))
        return -1;
    if (len == 0)
        return 0;
    parser->unchecked = at + len;
    parser->framing_size = 0;
    return parser->message.body(parser->message.context, (struct span){at, len}) ? 0 : -1;
}

static int on_message_end(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    parser->ended = true;
    return HPE_PAUSED;
}

void http1_parser_start(struct http1_parser *parser, const struct http1_message *message)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_field_name,
        .on_header_value = on_field_value,
        .on_header_value_complete = on_field_end,
        .on_headers_complete = on_head_end,
        .on_chunk_extension_name = on_chunk_extension,
        .on_body = on_body,
        .on_message_complete = on_message_end,
    };
    *parser = (struct http1_parser){.message = *message};
    llhttp_init(&parser->llhttp, message->type, &settings);
    parser->llhttp.data = parser;
    buf_clear(message->text);
}

static bool check_line(struct http1_parser *parser, struct span line)
{
    if (!span_ends_with(line, SPAN("\r\n")) || span_has(span_head(line, line.len - 2), '\r'))
        return malformed(parser,
                         is_request(parser)
                             ? "a line holds a bare CR or LF; if a token came from a file, remove its newline"
                             : "a line of its head holds a bare CR");
    if (line.ptr[0] == ' ' || line.ptr[0] == '\t')
        return malformed(parser, "a line starts with a space; folded headers are not supported");
    if (parser->lines++ == 0) {
        parser->request_line_end = is_request(parser) ? parser->message.text->len : 0;
        return true;
    }
    struct span rest = line;
    struct span name = span_cut(&rest, ':');
    if (header_counts_toward_limit(name) && ++parser->counted_headers > HEADER_COUNT_LIMIT)
        return request_refuse_headers(parser->message.refusal);
    if (name.len == 0 || name.len == line.len || span_has(name, ' ') || span_has(name, '\t'))
        return malformed(parser, "a header must be a name without spaces, a colon and a value");
    return true;
}

static bool add_to_head(struct http1_parser *parser, struct span piece)
{
    struct buf *text = parser->message.text;
    struct refusal *refusal = parser->message.refusal;
    bool on_request_line = is_request(parser) && parser->lines == 0;
    size_t room =
        (on_request_line ? REQUEST_LINE_LIMIT : parser->request_line_end + HEAD_SIZE_LIMIT) - text->len;
    buf_add(text, span_head(piece, room));
    if (piece.len > room)
        return on_request_line ? request_refuse_url(refusal) : request_refuse_headers(refusal);
    return !text->failed || refuse(refusal, OUTCOME_OUT_OF_MEMORY, NULL);
}

// Tidying an answer's head. Each function works on the last line of the text.

static struct span last_line(const struct http1_parser *parser)
{
    return span_skip(buf_span(parser->message.text), parser->line_start);
}

static bool end_with_crlf(struct http1_parser *parser)
{
    if (span_ends_with(last_line(parser), SPAN("\r\n")))
        return true;
    parser->tidied = true;
    parser->message.text->len--;
    return add_to_head(parser, SPAN("\r\n"));
}

// RFC 9112, section 5.2: a line that starts with a space continues the header before it.
static bool unfold(struct http1_parser *parser)
{
    struct span line = last_line(parser);
    if (parser->lines < 2 || (line.ptr[0] != ' ' && line.ptr[0] != '\t') ||
        span_has(span_head(line, line.len - 2), '\r'))
        return false;
    memset(parser->message.text->data + parser->line_start - 2, ' ', 2);
    return parser->tidied = true;
}

static struct span value_at(const struct http1_parser *parser, size_t line_start)
{
    struct span rest = span_skip(buf_span(parser->message.text), line_start);
    span_cut(&rest, ':');
    return span_trim(span_cut(&rest, '\r'));
}

// Under another name, a header is unknown both to llhttp and to us.
static void void_header(struct http1_parser *parser, size_t line_start)
{
    parser->message.text->data[line_start] = 'X';
    parser->tidied = true;
}

// RFC 9112, section 6.3: chunks override a length, and a length may be said twice.
static void drop_needless_length(struct http1_parser *parser)
{
    struct span line = last_line(parser);
    struct span name = span_cut(&line, ':');
    if (span_equal_fold(name, header_types[HEADER_TRANSFER_ENCODING].name))
        parser->has_coding = true;
    else if (!span_equal_fold(name, header_types[HEADER_CONTENT_LENGTH].name))
        return;
    else if (parser->length_line == 0)
        parser->length_line = parser->line_start;
    else if (span_equal(value_at(parser, parser->length_line), value_at(parser, parser->line_start)))
        void_header(parser, parser->line_start);
    if (parser->has_coding && parser->length_line != 0)
        void_header(parser, parser->length_line);
}

static enum http1_step take_line(struct http1_parser *parser)
{
    bool is_answer = !is_request(parser);
    if (is_answer && !end_with_crlf(parser))
        return HTTP1_ERROR;
    if (span_is(last_line(parser), "\r\n"))
        return parser->lines > 0 ? HTTP1_HEAD : HTTP1_MORE;
    if (is_answer && unfold(parser))
        return HTTP1_MORE;
    if (!check_line(parser, last_line(parser)))
        return HTTP1_ERROR;
    if (is_answer && parser->lines > 1)
        drop_needless_length(parser);
    return HTTP1_MORE;
}

// Copies the head line by line, so that llhttp sees it in one piece and its spans stay valid.
static enum http1_step gather_head(struct http1_parser *parser, struct span *input)
{
    while (input->len > 0) {
        const char *newline = memchr(input->ptr, '\n', input->len);
        struct span piece = span_head(*input, newline ? (size_t)(newline - input->ptr) + 1 : input->len);
        *input = span_skip(*input, piece.len);
        if (!add_to_head(parser, piece))
            return HTTP1_ERROR;
        if (!newline)
            break;

        enum http1_step step = take_line(parser);
        parser->line_start = parser->message.text->len;
        if (step != HTTP1_MORE)
            return step;
    }
    return HTTP1_MORE;
}

// Also of a request that is refused, for its audit event. Returns what follows the target.
static struct span read_request_line(struct http1_parser *parser)
{
    struct span line = span_trim(buf_span(parser->message.text));
    line = span_cut(&line, '\n');
    line = span_cut(&line, '\r');
    parser->message.head->method = span_cut(&line, ' ');
    parser->message.head->target = span_cut(&line, ' ');
    return line;
}

// False when llhttp found an error; otherwise `input` is left at what follows the message.
static bool run_llhttp(struct http1_parser *parser, struct span *input)
{
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, input->ptr, input->len);
    if (result != HPE_OK && !(result == HPE_PAUSED && parser->ended))
        return malformed(parser, llhttp_get_error_reason(&parser->llhttp));
    size_t used =
        result == HPE_OK ? input->len : (size_t)(llhttp_get_error_pos(&parser->llhttp) - input->ptr);
    *input = span_skip(*input, used);
    return true;
}

static bool parse_head(struct http1_parser *parser)
{
    if (!head_begin(parser->message.head, parser->message.text, parser->lines - 1))
        return refuse(parser->message.refusal, OUTCOME_OUT_OF_MEMORY, NULL);
    struct span text = buf_span(parser->message.text);
    struct span version = is_request(parser) ? read_request_line(parser) : SPAN("");
    parser->message.head->is_http10 = span_is(version, "HTTP/1.0");
    if (is_request(parser) && !span_is(version, "HTTP/1.1") && !parser->message.head->is_http10)
        return malformed(parser,
                         "the request line must be METHOD, a path and HTTP/1.1, with one space between them");
    if (!is_request(parser) && !span_starts_with(text, SPAN("HTTP/1.")))
        return malformed(parser, "the answer is not HTTP/1");
    if (!run_llhttp(parser, &text) || !head_validate(parser->message.head, parser->message.refusal))
        return false;

    // llhttp cuts the body, so it must have read the framing as the validator did.
    bool chunked = (parser->llhttp.flags & F_CHUNKED) != 0;
    bool sized = (parser->llhttp.flags & F_CONTENT_LENGTH) != 0;
    const struct head *head = parser->message.head;
    bool expects_body = head_has(head, HEADER_TRANSFER_ENCODING) || head->length > 0;
    if (text.len > 0 || (parser->ended && is_request(parser) && expects_body) ||
        (!parser->ended && (chunked != head_has(head, HEADER_TRANSFER_ENCODING) ||
                            sized != head_has(head, HEADER_CONTENT_LENGTH))))
        return malformed(parser, "the length of the body is ambiguous");
    parser->in_body = true;
    parser->framed = head_has(head, HEADER_CONTENT_LENGTH) || head_has(head, HEADER_TRANSFER_ENCODING);
    parser->keeps_alive = parser->llhttp.http_minor == 1 && !parser->tidied &&
                          !head_lists(head, HEADER_CONNECTION, SPAN("close"));
    return true;
}

enum http1_step http1_parse(struct http1_parser *parser, struct span *input)
{
    if (!parser->in_body) {
        enum http1_step step = gather_head(parser, input);
        if (step == HTTP1_ERROR && is_request(parser))
            read_request_line(parser);
        return step == HTTP1_HEAD && !parse_head(parser) ? HTTP1_ERROR : step;
    }
    if (!parser->ended && input->len > 0) {
        const char *end = input->ptr + input->len;
        parser->unchecked = input->ptr;
        if (!run_llhttp(parser, input) || !check_framing(parser, end - input->len))
            return HTTP1_ERROR;
    }
    return parser->ended ? HTTP1_END : HTTP1_MORE;
}

bool http1_ends_at_close(const struct http1_parser *parser)
{
    // Not llhttp's own answer, which a Transfer-Encoding among the trailers can change.
    return parser->in_body && !parser->ended && !parser->framed;
}

bool http1_keeps_alive(const struct http1_parser *parser)
{
    return parser->keeps_alive;
}
