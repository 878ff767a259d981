// What the server shares with the HTTP versions that speak on its connections.
#pragma once

#include "base/table.h"
#include "http/server.h"
#include "net/loop.h"
#include "net/stream.h"

// How long the rest of a finished answer waits for a caller that takes none of it.
#define STALLED_CALLER_TIMEOUT (60 * SECOND)

struct connection {
    struct link link;
    struct server *server;
    const struct server_options *options;
    struct stream *stream; // NULL once closed
    const SSL *tls;        // the stream's; NULL on the local listener
    struct timer *deadline;
    struct peer peer;
    struct address_use *address_use;
    const struct protocol *protocol; // NULL during the handshake
    void *session;
    int64_t accepted_at;
    size_t held;
    bool draining, ending;
    struct task release;
};

struct protocol {
    void *(*open)(struct connection *connection); // NULL when out of memory
    void (*data)(void *session, struct span bytes);
    void (*sent)(void *session);
    void (*deadline)(void *session);
    void (*drain)(void *session);
    void (*closed)(void *session,
                   enum outcome why); // tell the open calls; the stream can still take a last word
    void (*free)(void *session);
};

extern const struct protocol http1_protocol, http2_protocol;

// How long to discard input after the last byte, since closing on unread bytes makes TCP destroy what we
// sent.
enum lingering {
    LINGER_NOT = 0,
    LINGER_BRIEFLY = 2 * SECOND,          // for a refusal to arrive
    LINGER_LONG = STALLED_CALLER_TIMEOUT, // for a slow reader that goes on sending pings or credit
};

// Closes once the backlog has been sent. Only `closed` and `free` follow.
void connection_end(struct connection *connection, enum lingering linger);
// States the memory of requests that no exchange accounts for. Closes the connection if it has more than an
// ordinary share while all of them together are over the budget.
void connection_hold(struct connection *connection, size_t size);
// Closes now and frees later, so it is safe to call twice.
void connection_close(struct connection *connection, enum outcome why);

static inline void connection_offer(struct connection *connection, struct call *call)
{
    connection->options->take_call(connection->options->context, call);
}

static inline void call_report_gone(struct call *call, enum outcome why)
{
    const struct call_events *events = call->events;
    call->events = NULL;
    if (events)
        events->gone(call->owner, why);
}

static inline bool request_refuse_late(struct request *request)
{
    return refuse(&request->refusal, OUTCOME_REQUEST_TIMEOUT, "send the whole request without pausing");
}
