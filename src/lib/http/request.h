// A caller's request, and the one validator that every HTTP version goes through. A request lives inside
// its call, and owns the text and the body.
#pragma once

#include "lib/http/message.h"

#define REQUEST_BODY_LIMIT (64 * KIB)

struct request {
    struct buf text; // what the spans point into
    struct buf body;
    struct buf extension_lines; // HTTP/2's unknown headers, written as HTTP/1 has them in `text`
    bool is_http2;
    bool lacks_body; // it is above REQUEST_BODY_LIMIT, and the rest is read only on demand
    struct refusal refusal;
    // Set by request_validate:
    struct span path, query; // still encoded; the query includes its "?"
    struct span host;        // without a port or brackets; empty if an HTTP/1.0 caller named none
    struct span upgrade;     // "websocket" or "SPDY/3.1" if the caller asks for one of them
    uint64_t hop_by_hop;     // a bit for each header that Connection names
    struct head head;
};

// For a process that takes more than REQUEST_BODY_LIMIT, before it listens. `advice` is a constant.
void request_set_body_limit(size_t limit, const char *advice);

// Readies zeroed or used memory for the next request.
void request_reset(struct request *request);
void request_free(struct request *request);

static inline size_t request_memory(const struct request *request)
{
    return request->text.capacity + request->body.capacity + request->extension_lines.capacity;
}

// Both set `refusal` when they fail.
MUST_USE bool request_validate(struct request *request);
MUST_USE bool request_add_body(struct request *request, struct span bytes);
bool request_refuse_headers(struct refusal *refusal);
bool request_refuse_url(struct refusal *refusal);

// An extension is a header whose name starts with X- and that has no header_id.
bool header_is_extension(struct span name);
// A front proxy sends one header for each group of a user, so those count only toward the size of a head.
bool header_counts_toward_limit(struct span name);
// Walks the extensions of a request that was not refused, in order; `*cursor` starts at 0. A name may be in
// any case. A value is trimmed, and holds no control byte but tabs.
bool request_next_extension(const struct request *request, size_t *cursor, struct span *name,
                            struct span *value);

// Likewise walks the values of one header that has no header_id, whatever its name starts with.
bool request_next_value(const struct request *request, struct span name, size_t *cursor, struct span *value);

bool request_is_head(const struct request *request);
bool request_accepts_gzip(const struct request *request);

// A WebSocket client that cannot set headers sends its token, in base64url, as a subprotocol.
#define WEBSOCKET_TOKEN_PREFIX SPAN("base64url.bearer.authorization.k8s.io.")
