// Writes the upstream request afresh from the validated parts of the caller's. No I/O.
#pragma once

#include "lib/http/request.h"
#include "lib/policy/match.h"

// Zeroed memory is ready to be written. Whoever holds it frees the two buffers.
struct upstream_request {
    struct span method, body;
    struct buf target;
    struct buf headers;  // whole lines, from the list of known headers alone
    struct span upgrade; // the protocol to switch to, or empty
    int64_t max_age;     // of an answer that it may share with other requests, or NOT_SHARED
    bool repeatable;     // sending it twice does no harm
    // Set it beforehand if the gate records sessions. It stays set for any tunnel but a port-forward.
    bool recorded;
};

// Borrows the body from `request`. False when out of memory.
MUST_USE bool upstream_request_write(struct upstream_request *upstream, const struct request *request,
                                     const struct match *match, enum view_kind view);
// For a body that was not whole yet when the rest was written.
void upstream_request_set_body(struct upstream_request *upstream, const struct request *request);
