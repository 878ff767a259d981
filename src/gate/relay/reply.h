// What the caller gets for one request: a head and a body, or a refusal as one line of plain text. The reply
// counts what was sent. It borrows the call, and owns nothing.
#pragma once

#include "gate/listen/call.h"
#include "gate/relay/stats.h"
#include "lib/formats/event.h"

// With this much waiting for one side, the other is not read.
#define BACKLOG_LIMIT (32 * KIB)

struct reply {
    struct call *call;
    struct route_stats *stats;
    char id[AUDIT_ID_SIZE];
    int64_t received_micros; // since 1970
    int64_t started_micros;  // the same instant, on the monotonic clock
    int status;              // 0 until the head is sent
    bool drops_body;         // as for a HEAD, whose answer is fetched like any other
    uint64_t bytes_sent;
    uint64_t bytes_received; // through a tunnel
};

void reply_init(struct reply *reply, struct call *call, struct route_stats *stats);
// Adds the Audit-Id, and sends the head.
void reply_start(struct reply *reply, struct head *response);
void reply_write(struct reply *reply, struct span bytes);

// A whole answer, with the status 200.
void reply_document(struct reply *reply, struct span json);

// What shapes a refusal, besides its outcome.
struct advice {
    unsigned methods;           // for a 405
    bool as_status;             // a Kubernetes Status object, in place of the line
    double requests_per_second; // for a 429; 0 if there is no such limit
};

void reply_refusal(struct reply *reply, enum outcome outcome, struct span message, struct advice advice);
