// A caller's connection: what the server shares with the HTTP versions that speak on it. The server makes it,
// and anyone may close it; it then frees itself and its protocol's state in a deferred task.
//
//   State        Next     When
//   handshaking  serving  TLS is up, and the server gives it a `protocol`
//   serving      ending   connection_end
//   any          closed   connection_close; `socket` is NULL from then on
#pragma once

#include "gate/listen/origin.h"
#include "gate/listen/server_options.h"
#include "lib/net/loop.h"
#include "lib/net/socket.h"

// How long the rest of a finished answer waits for a caller that takes none of it.
#define STALLED_CALLER_TIMEOUT (60 * SECOND)

struct connection {
    struct link link; // among the server's, until it is closed
    struct server *server;
    void (*tell_server_closed)(struct server *server);
    const struct server_options *options;
    struct socket *socket;
    const SSL *tls; // the socket's; NULL on the local listener
    struct timer *deadline;
    struct peer peer;
    const struct protocol *protocol;
    void *state; // the protocol's
    int64_t accepted_at;
    bool draining; // the server is shutting down
    bool is_tunnel;
    bool ending; // also once it is closed
    struct task release;

    struct origin *origin;
    struct link stranger; // among the origin's newcomers or older strangers, until the caller is known
    struct party *party;
    bool has_asked;
    bool lent; // another party pays for the socket just now
};

struct protocol {
    void *(*open)(struct connection *connection); // NULL when out of memory
    void (*data)(void *state, struct span bytes);
    void (*sent)(void *state);
    void (*deadline)(void *state);
    void (*drain)(void *state);
    // Tells the open calls. The socket can still take a last word.
    void (*closed)(void *state, enum outcome why);
    void (*free)(void *state);
};

// How long to discard input after the last byte, since closing on unread bytes makes TCP destroy what we
// sent.
enum lingering {
    LINGER_NOT = 0,
    LINGER_BRIEFLY = 2 * SECOND,          // for a refusal to arrive
    LINGER_LONG = STALLED_CALLER_TIMEOUT, // for a slow reader that goes on sending pings or credit
};

// Closes once the backlog has been sent. Only `closed` and `free` follow.
void connection_end(struct connection *connection, enum lingering linger);
// Closes now and frees later, so it is safe to call twice.
void connection_close(struct connection *connection, enum outcome why);
// A tunnel's client learns of a cut only from what is sent to it, so a tunnel is ended in good order wherever
// possible.
void connection_become_tunnel(struct connection *connection);
// Tells the calls that they are gone. A tunnel then sends its last words and ends; any other connection
// closes now.
void connection_wind_up(struct connection *connection, enum outcome why);

// Who pays

// Makes a connection that has its socket a newcomer of its origin.
void connection_welcome(struct connection *connection);
// For each request, before any of it is held.
void connection_note_request(struct connection *connection);
// For call_ops.
void connection_assign_for_call(struct call *call, struct party *party);
// For HTTP/1, where the whole connection serves one call: `party` pays for it until it is taken back.
void connection_lend(struct connection *connection, struct party *party);
void connection_take_back(struct connection *connection);
// States what the protocol's state holds. If the budget refuses, the connection closes before this round
// ends.
bool connection_charge(struct connection *connection, size_t state_bytes);

static inline bool connection_is_shared(const struct connection *connection)
{
    return connection->party == NULL;
}

// Calls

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

static inline void call_free(struct call *call)
{
    request_free(&call->request);
    party_unref(call->party);
}

static inline bool connection_defers_body(const struct connection *connection, const struct request *request)
{
    return connection->options->defers_large_bodies &&
           (request->head.length > (int64_t)REQUEST_BODY_LIMIT || request->body.len > REQUEST_BODY_LIMIT);
}

// At once, since growing step by step would take half as much again.
static inline void request_reserve_body(struct request *request)
{
    if (request->head.length > (int64_t)request->body.len &&
        !buf_reserve(&request->body, (size_t)request->head.length - request->body.len))
        refuse(&request->refusal, OUTCOME_OUT_OF_MEMORY, NULL);
}

static inline bool request_refuse_late(struct request *request)
{
    return refuse(&request->refusal, OUTCOME_REQUEST_TIMEOUT, "send the whole request without pausing");
}
