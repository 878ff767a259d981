// The admission webhook that sees who asks for a session, and tells a gate whose its session is. It always
// allows. asks.h has the rules of naming; this adds the calls, the clock and the limits.
//
// The API server goes on without a webhook that does not answer. So after a start or a stall, for as long as
// a missed ask could still bring a session, the witness names nobody.
#pragma once

#include "gate/collect/asks.h"
#include "gate/collect/registration.h"
#include "gate/listen/call.h"
#include "lib/formats/event.h"
#include "lib/http/remote.h"

struct witness_options {
    struct remote *api;
    const struct registration *registration; // or NULL
    int64_t arrival_timeout; // for a session to reach its gate, once every webhook has answered
    void (*unrecorded)(void *context, struct span row);
    void *context;
};

// NULL when out of memory.
struct witness *witness_new(const struct witness_options *options);
// No call may be open. Accepts NULL.
void witness_free(struct witness *witness);
// NULL once it has begun to name sessions.
const char *witness_why_unready(const struct witness *witness);
void witness_write_metrics(const struct witness *witness, struct buf *out);

// Takes over a call that is known to come from the API server.
void witness_take_review(struct witness *witness, struct call *call);

// A gate's question. It lives inside its owner, who zeroes it and sets `answered`.
struct question {
    void (*answered)(struct question *question, const struct buf *json);

    struct claim claim;
    struct digest id, namespace;
    char container[64];
    int64_t deadline;
    struct link link;
};

// `node` must outlast the question. False for a bad request; otherwise `answered` follows, perhaps from
// within.
MUST_USE bool witness_ask(struct witness *witness, struct question *question, const char *node,
                          struct span body, struct error *error);
// Safe at any time, also on zeroed memory.
void question_cancel(struct question *question);
