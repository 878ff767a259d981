// A request for JSON whose answer is wanted whole, within a time and a size. It may be sent twice. A
// transfer frees itself after `done`.
#pragma once

#include "lib/http/remote.h"

struct transfer_request {
    struct span path;      // follows the path of the remote's URL
    struct span body;      // JSON to POST; empty for a GET
    const char *method;    // a constant, to replace that GET or POST; or NULL
    const char *accept;    // NULL for application/json
    const char *body_type; // likewise
    int64_t timeout;
    size_t size_limit;
    struct party *party; // pays for it; NULL for the gate
};

struct transfer_result {
    int status;           // 0 if no whole answer came
    enum failure failure; // why not
    const char *problem;  // the same in words
    bool too_large;
    struct span body;
    int64_t retry_after; // 0 unless the server asked for a pause
    int64_t date;        // the server's clock, in seconds since 1970; 0 if it did not say
};

typedef void transfer_done_fn(void *context, const struct transfer_result *result);

// Copies the request. NULL when out of memory. `done` is never called from within this call.
struct transfer *transfer_start(struct remote *remote, const struct transfer_request *request,
                                transfer_done_fn *done, void *context);
// Only before `done` was called; accepts NULL.
void transfer_cancel(struct transfer *transfer);

// For commands: runs the loop until the answer is in `body`. Fails only when no whole answer came.
MUST_USE bool transfer_wait(struct remote *remote, const struct transfer_request *request, int *status,
                            struct buf *body, struct error *error);

// What a transfer sends as its target and headers, for a fetch that streams instead.
void transfer_write_target(struct buf *out, const struct remote *remote, struct span path);
void transfer_write_headers(struct buf *out, const char *accept, bool has_body);
