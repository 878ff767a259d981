// Reads one HTTP/1 message with llhttp, and refuses what llhttp would let through. No I/O. The parser lives
// inside its owner, who also provides the head and its text.
//
// A request must be exact. An answer's head may be as loose as Go's client allows, because exporters rely on
// that. It is tidied before llhttp sees it, and its connection is not used again.
#pragma once

#include "lib/http/message.h"

#include <llhttp.h>

enum http1_step {
    HTTP1_MORE,  // the input is used up
    HTTP1_HEAD,  // the head is whole and its framing is sound; call again for the body
    HTTP1_END,   // the message is whole; what follows it is left in the input
    HTTP1_ERROR, // see the refusal
};

struct http1_message {
    llhttp_type_t type;
    bool answers_head; // a response to HEAD, which has no body whatever its length
    struct head *head; // filled in the one call that gives HTTP1_HEAD, and not read again
    struct buf *text;  // holds the bytes of the head
    struct refusal *refusal;
    bool (*body)(void *context, struct span bytes); // false stops the parser
    void *context;
};

struct http1_parser {
    llhttp_t llhttp;
    struct http1_message message;
    bool in_body, ended, framed, keeps_alive;
    bool tidied; // the head's text is not as it came
    size_t line_start, lines, counted_headers;
    size_t request_line_end;
    size_t length_line; // where an answer's first Content-Length begins, or 0
    bool has_coding;    // it has a Transfer-Encoding
    struct span field_name, field_value;
    const char *unchecked; // in a body: where the bytes that may be chunk framing begin
    size_t framing_size;
    bool after_cr;
};

// Also empties the message's text.
void http1_parser_start(struct http1_parser *parser, const struct http1_message *message);
MUST_USE enum http1_step http1_parse(struct http1_parser *parser, struct span *input);
// Whether the response's body runs until the connection closes.
bool http1_ends_at_close(const struct http1_parser *parser);
bool http1_keeps_alive(const struct http1_parser *parser);
