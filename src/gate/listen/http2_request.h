// Turns the fields of an HTTP/2 header block into a request, under the limits of HTTP/1.1. No I/O.
#pragma once

#include "lib/http/request.h"

// nghttp2 ends the connection at a larger field, and has no setting for that. No exec comes over HTTP/2.
#define HTTP2_FIELD_LIMIT (64 * KIB)
#define HTTP2_URL_LIMIT (HTTP2_FIELD_LIMIT - KIB)

// Zeroed memory is ready for a block.
struct http2_fields {
    size_t count, size; // of every field, the discarded ones too
    bool finished;
};

void http2_request_add(struct request *request, struct http2_fields *fields, struct span name,
                       struct span value);
// Validates the request, unless it is already refused. Only the first call does anything.
void http2_request_finish(struct request *request, struct http2_fields *fields);
