// Reads one HTTP/1.1 message in pieces, and checks the result against a plain reading of the same bytes.
#pragma once

#include "checks.h"
#include "lib/http/http1_parser.h"
#include "lib/http/request.h"

struct reading {
    struct request message; // holds a response too
    struct http1_parser parser;
    enum http1_step step;
    size_t used;
};

static inline bool keep_body(void *context, struct span bytes)
{
    REQUIRE(bytes.len > 0);
    return request_add_body(context, bytes);
}

// Each piece is freed once it is parsed, so that AddressSanitizer sees a span that still points into it.
static inline void read_in_pieces(struct reading *reading, llhttp_type_t type, bool answers_head,
                                  struct span input, size_t piece_size)
{
    struct request *message = &reading->message;
    *reading = (struct reading){.step = HTTP1_MORE};
    request_reset(message);
    http1_parser_start(&reading->parser,
                       &(struct http1_message){type, answers_head, &message->head, &message->text,
                                               &message->refusal, keep_body, message});
    while (reading->step == HTTP1_MORE && reading->used < input.len) {
        size_t len = MIN(piece_size, input.len - reading->used);
        char *copy = malloc(len);
        REQUIRE(copy);
        struct span piece = {memcpy(copy, input.ptr + reading->used, len), len};
        reading->step = http1_parse(&reading->parser, &piece);
        if (reading->step == HTTP1_HEAD)
            reading->step = type == HTTP_RESPONSE || request_validate(message)
                                ? http1_parse(&reading->parser, &piece)
                                : HTTP1_ERROR;
        REQUIRE(reading->step != HTTP1_HEAD && (reading->step != HTTP1_MORE || piece.len == 0));
        reading->used += len - piece.len;
        free(copy);
    }
    REQUIRE((reading->step == HTTP1_ERROR) == (message->refusal.outcome != OUTCOME_OK));
}

// Returns what follows the head.
static inline struct span require_same_headers(const struct head *head, struct span input)
{
    size_t kept = 0, lines = 0;
    while (span_starts_with(input, SPAN("\r\n")))
        input = span_skip(input, 2);
    cut_at(&input, SPAN("\r\n"));
    for (struct span line; (line = cut_at(&input, SPAN("\r\n"))).len > 0;) {
        lines += !span_equal_fold(span_head(line, strlen("X-Remote-")), SPAN("X-Remote-"));
        REQUIRE(lines <= HEADER_COUNT_LIMIT && !span_has(line, '\n') && !span_has(line, '\r'));
        struct span name = span_cut(&line, ':');
        REQUIRE(name.len > 0 && !span_has(name, ' ') && !span_has(name, '\t') && !holds_control(name));
        if (header_id_of(name) == HEADER_UNKNOWN)
            continue;
        REQUIRE(kept < head->count && span_equal_fold(header_types[head->headers[kept].id].name, name));
        REQUIRE(span_equal(head->headers[kept++].value, span_trim(line)) && !holds_control(line));
    }
    REQUIRE(kept == head->count);
    return input;
}

// Takes a chunked body off the input; false if it is cut short or malformed.
static inline bool take_chunks(struct span *input, struct buf *body)
{
    while (input->len > 0 && isxdigit((unsigned char)input->ptr[0])) {
        struct span line = cut_at(input, SPAN("\r\n"));
        size_t size = 0;
        for (size_t i = 0; i < line.len && isxdigit((unsigned char)line.ptr[i]); i++)
            size = size * 16 + strtoul((char[]){line.ptr[i], 0}, NULL, 16);
        if (size == 0) {
            while (input->len > 0 && !span_starts_with(*input, SPAN("\r\n")))
                cut_at(input, SPAN("\r\n"));
            return input->len > 0 && cut_at(input, SPAN("\r\n")).len == 0;
        }
        if (!span_starts_with(span_skip(*input, size), SPAN("\r\n")))
            return false;
        buf_add(body, span_head(*input, size));
        *input = span_skip(*input, size + 2);
    }
    return false;
}

static inline void require_same_message(const struct reading *reading, struct span input, bool has_body)
{
    const struct head *head = &reading->message.head;
    struct span body = buf_span(&reading->message.body);
    struct span rest = require_same_headers(head, span_head(input, reading->used));
    AUTO_BUF struct buf chunks = {0};
    REQUIRE(!head_has(head, HEADER_CONTENT_LENGTH) || !head_has(head, HEADER_TRANSFER_ENCODING));
    if (!has_body)
        REQUIRE(rest.len == 0 && body.len == 0);
    else if (head_has(head, HEADER_TRANSFER_ENCODING))
        REQUIRE(take_chunks(&rest, &chunks) && rest.len == 0 && span_equal(buf_span(&chunks), body));
    else
        REQUIRE(span_equal(rest, body) && (int64_t)body.len == head->length);
}

// Leaves the reading of the input in one piece in `whole`.
static inline void read_in_every_way(struct reading *whole, llhttp_type_t type, bool answers_head,
                                     struct span input)
{
    const size_t piece_sizes[] = {1 + input.len / 512, 2 + input.len % 61};
    read_in_pieces(whole, type, answers_head, input, SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(piece_sizes); i++) {
        struct reading split;
        read_in_pieces(&split, type, answers_head, input, piece_sizes[i]);
        REQUIRE(split.step == whole->step);
        if (whole->step != HTTP1_ERROR) {
            REQUIRE(split.used == whole->used);
            REQUIRE(span_equal(buf_span(&split.message.text), buf_span(&whole->message.text)));
            REQUIRE(span_equal(buf_span(&split.message.body), buf_span(&whole->message.body)));
        }
        request_free(&split.message);
    }
}
